"""How long-running work tells a display what is going on."""

from pathlib import Path
from typing import NamedTuple


class Status(NamedTuple):
    step: int
    total: int
    steps_per_second: float
    train_return: float | None
    eval_return: float | None
    eval_step: int  # at which `eval_return` was measured
    eval_merit: float  # that evaluation's value of `eval.metric`, signed so that more is better
    values: dict[str, float | None]  # what the env reports, by tag, the most telling first


class Display:
    """Shows nothing. Displays override what they can show."""

    def note(self, message: str) -> None:
        """A line that the user should see, and that stays."""

    def busy(self, activity: str) -> None:
        """Something without steps has begun, such as compiling. It lasts until the next call."""

    def status(self, status: Status) -> None:
        """Called after every iteration."""


class SweepDisplay:
    """The same for many jobs at once, each known by its folder."""

    def note(self, message: str) -> None:
        """A line that the user should see, and that stays."""

    def status(self, job: Path, status: Status) -> None:
        """Called a few times a second for each running job."""

    def ended(self, job: Path, status: str, problem: str) -> None:
        """`status` is finished, interrupted, failed or pruned."""
