"""What some episodes of a policy came to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.core.reports import BLOW_UP, BLOW_UP_CAUSE, SUCCESS, is_shown


@dataclass(frozen=True)
class Score:
    """Each array has a value per episode."""

    returns: np.ndarray
    lengths: np.ndarray
    is_capped: np.ndarray  # cut at `episode_cap`, and not ended by the env
    is_terminated: np.ndarray
    reports: dict[str, np.ndarray]  # by tag, with NaN where an episode did not report it
    is_sampled: bool

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def notes(self) -> Iterator[str]:
        if self.is_capped.any():
            yield (
                f"{self.is_capped.sum()} of the {len(self.returns)} episodes did not end by "
                f"themselves, and were cut at episode_cap={self.lengths.max()}."
            )
        if blow_ups := int(self.values(BLOW_UP).sum()):
            yield f"{blow_ups} of the {len(self.returns)} simulations blew up: {BLOW_UP_CAUSE}"

    @property
    def success_rate(self) -> float | None:
        return self.mean_of("success_rate") if SUCCESS in self.reports else None

    @property
    def metrics(self) -> dict[str, float]:
        means = {tag: self.mean_of(tag) for tag in self.reports if is_shown(tag)}
        return {tag: mean for tag, mean in means.items() if mean is not None}

    def values(self, metric: str) -> np.ndarray:
        """Of the episodes that had this metric. One that never mentions success has failed."""
        built_in = {
            "return": self.returns,
            "episode_length": self.lengths,
            "terminated_rate": self.is_terminated,
            "success_rate": np.nan_to_num(self.reports.get(SUCCESS, 0 * self.returns)),
        }
        values = (built_in | self.reports).get(metric, np.zeros(0)).astype(float)
        return values[np.isfinite(values)]

    def mean_of(self, metric: str) -> float | None:
        values = self.values(metric)
        return float(values.mean()) if len(values) else None

    def standard_error(self, metric: str) -> float:
        values = self.values(metric)
        return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0

    def plain(self) -> dict[str, Any]:
        success = {} if self.success_rate is None else {"success_rate": self.success_rate}
        return {
            "episodes": len(self.returns),
            "return_mean": self.mean,
            "return_std": float(self.returns.std()),
            "return_min": float(self.returns.min()),
            "return_max": float(self.returns.max()),
            "length_mean": float(self.lengths.mean()),
            **success,
            "terminated_rate": float(self.is_terminated.mean()),
            "capped_episodes": int(self.is_capped.sum()),
            "sampled": self.is_sampled,
            "metrics": self.metrics,
        }
