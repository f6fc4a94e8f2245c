"""Reads `key=value` overrides as Hydra does."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.yaml_files import NOT_NULL
from rlrun.errors import UsageError

# Hydra cannot sweep its own keys, so a comma in one of these is a part of the path.
_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")


@contextlib.contextmanager
def refusing_bad_input() -> Iterator[None]:
    """Report what Hydra and OmegaConf cannot read as the user's mistake."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        override = getattr(error, "override", None)
        if override:
            message = (
                f"Cannot read {override!r}. Write key=value, and put a value with spaces or "
                """punctuation in quotes that reach rlrun: "key='a value'"."""
            )
        else:
            message = str(error).strip() or str(error.__cause__)
        raise UsageError(message) from error


def with_quotes(overrides: Sequence[str]) -> list[str]:
    """Quote each plain value, such as a path, that Hydra would stumble over or misread."""
    return [_with_quotes(override) for override in overrides]


def quoted_value(value: object) -> str:
    return QuotedString(str(value), Quote.single).with_quotes()


def _with_quotes(override: str) -> str:
    key, _, value = override.partition("=")
    if "kwargs" in override and re.search(r"[=:,[]\s*None\s*($|[],}])", override):
        raise UsageError(f"{override} gives the text None. {NOT_NULL}")
    is_path = key.lstrip("+") in _FOLDER_KEYS or (key == "init_from" and os.path.lexists(value))
    is_escaped = value.startswith(("'", '"')) or "\\" in value
    # It has an accent or a =, and none of the punctuation of a list, a sweep or a quote.
    is_odd_text = re.fullmatch(r"""(?=.*[^ -<>-~])[^][(){},'"$\\]+""", value)
    needs_quotes = is_odd_text or (value and is_path and not is_escaped)
    return f"{key}={quoted_value(value)}" if needs_quotes else override


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Plain `key=value` overrides, for changing the config of an existing run."""
    with refusing_bad_input():
        parsed = OverridesParser.create().parse_overrides(with_quotes(overrides))
    for override in parsed:
        if override.is_sweep_override() or override.is_delete():
            raise UsageError(f"{override.input_line} must set one value, as in key=value.")
    return {override.key_or_group: override.value() for override in parsed}
