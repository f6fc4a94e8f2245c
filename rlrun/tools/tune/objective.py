"""What a search optimizes."""

import math
from dataclasses import dataclass, field
from typing import Literal

from rlrun.config.criterion import Criterion
from rlrun.runs.folder import Run

MISSED = 1e7  # seconds, added for a run that never reached the target


@dataclass(frozen=True)
class Objective:
    """The delivered policy's `eval.metric`, or the training time to reach `target`."""

    target: float | None = None
    criterion: Criterion = field(default=Criterion(), repr=False)  # which the config states

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        return "maximize" if self.target is None and self.criterion.sign > 0 else "minimize"

    @property
    def name(self) -> str:
        if self.target is None:
            return f"delivered {self.criterion.metric}"
        return f"seconds to {self.target:g}"

    def of(self, run: Run) -> float:
        """A finished run's value. One that missed the target is worse than any that reached it."""
        summary, criterion = run.summary, self.criterion
        if self.target is None:
            never = 0.0 if criterion.metric == "success_rate" else -criterion.sign * math.inf
            return never if (value := criterion.in_summary(summary)) is None else value
        best = summary["best_return" if criterion.metric == "return" else "best_metric"]
        shortfall = criterion.merit(self.target) - criterion.merit(best)
        # A miss still tells the sampler how close it was.
        return float(summary["train_seconds"]) if shortfall <= 0 else MISSED + shortfall

    def sort_key(self, value: float) -> float:
        """Sorts the best first."""
        return -value if self.direction == "maximize" else value
