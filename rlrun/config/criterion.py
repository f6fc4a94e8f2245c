"""What counts as better: the metric that `best`, early stopping and a search go by."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlrun.config.schema import Config

_SUMMARY_KEYS = {"return": "return_mean", "episode_length": "length_mean"}


class Criterion(NamedTuple):
    metric: str = "return"
    sign: int = 1  # -1 if less is better

    @classmethod
    def of(cls, config: Config) -> "Criterion":
        return cls(config.eval.metric, 1 if config.eval.goal == "max" else -1)

    @property
    def tag(self) -> str:
        return f"eval/{self.metric}"

    def merit(self, value: float | None) -> float:
        """Higher is better. A metric that was not reported is the worst."""
        return -math.inf if value is None else self.sign * value

    def reaches(self, value: float | None, goal: float | None) -> bool:
        return goal is not None and self.merit(value) >= self.merit(goal)

    def in_summary(self, summary: Mapping[str, Any]) -> float | None:
        key = _SUMMARY_KEYS.get(self.metric, self.metric)
        return summary.get(key, summary.get("metrics", {}).get(key))
