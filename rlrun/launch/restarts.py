"""Decides whether a job that was stopped from outside is worth another start."""

import contextlib
from collections.abc import Sequence

from rlrun.runs.checkpoints import Checkpoints
from rlrun.runs.folder import Run

_MAX_STARTS_WITHOUT_PROGRESS = 4

STUCK = (
    f"It was started {_MAX_STARTS_WITHOUT_PROGRESS} times without reaching a new checkpoint, "
    "as happens when it runs out of memory or crashes."
)


def checkpoint_stamp(run: Run) -> int:
    """Changes whenever the run saves."""
    with contextlib.suppress(OSError):
        return Checkpoints(run).last.stat().st_mtime_ns
    return 0


def is_stuck(run: Run, starts: Sequence[int]) -> bool:
    """Whether the last few starts saved nothing new. `starts` has the run's stamp at each."""
    return starts.count(checkpoint_stamp(run)) >= _MAX_STARTS_WITHOUT_PROGRESS
