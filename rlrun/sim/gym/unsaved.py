"""Stored policies that were trained under a wrapper whose statistics they do not hold."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_NORMALIZER = re.compile(r"gymnasium\b.*\bNormalizeObservation")


def stored_normalizers(config: Mapping[str, Any]) -> list[str]:
    """Finds them by name alone, for callers that must not import the modules of the run's env."""
    entries = config["env"].get("wrappers", ())
    targets = [entry if isinstance(entry, str) else entry["target"] for entry in entries]
    return list(filter(_NORMALIZER.fullmatch, targets))


def explain_unsaved(wrappers: Sequence[str]) -> str:
    return (
        f"The statistics of {', '.join(wrappers)} were never saved with this policy. It needs the "
        "wrapper's output, and a new wrapper starts without them, so it can do much worse than it "
        "scored in training. For a policy that holds all it needs, train a new run."
    )
