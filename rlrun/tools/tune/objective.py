"""What a search optimizes."""

from dataclasses import dataclass
from typing import Literal

from rlrun.runs.folder import Run

MISSED = 1e7  # seconds, added for a run that never reached the target


@dataclass(frozen=True)
class Objective:
    """The delivered policy's return, or the training time that it takes to reach `target`."""

    target: float | None = None

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        return "maximize" if self.target is None else "minimize"

    @property
    def name(self) -> str:
        return "delivered return" if self.target is None else f"seconds to {self.target:g}"

    def of(self, run: Run) -> float:
        """A finished run's value. One that missed the target is worse than any that reached it."""
        summary = run.summary
        if self.target is None:
            return float(summary["return_mean"])
        best = summary["best_return"]
        if best >= self.target:
            return float(summary["train_seconds"])
        return MISSED + self.target - float(best)  # still tells the sampler which miss was closer

    def sort_key(self, value: float) -> float:
        """Sorts the best first."""
        return -value if self.target is None else value
