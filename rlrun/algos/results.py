"""Brings an iteration's numbers from the device to the host in one trip."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from rlrun.core.ranks import Ranks
from rlrun.core.tensors import lasting_zeros
from rlrun.engine import Moment, Readback
from rlrun.errors import RunError
from rlrun.rollout.watchdog import Watchdog

_COUNTS = ("env faults", "steps", "episodes", "return sum", "length sum")


class Iteration(NamedTuple):
    """What one iteration did, over all ranks."""

    steps: int
    episodes: int  # that ended in it
    return_sum: float
    length_sum: float
    scalars: dict[str, float]
    non_finite: str | None = None  # what training has ruined, if it diverged


class Results:
    """An iteration's last step calls `write`, and the host then calls `read`."""

    def __init__(self, watchdog: Watchdog, ranks: Ranks) -> None:
        self._watchdog, self._ranks = watchdog, ranks
        self._values: Tensor | None = None
        self._tags: list[str] = []
        self._watched: list[str] = []

    def write(
        self, counts: Tensor, scalars: Mapping[str, Tensor], must_be_finite: Mapping[str, Tensor]
    ) -> Tensor:
        """`counts` is this rank's first four fields of `Iteration`. Returns all ranks' steps."""
        counts = self._ranks.all_reduce_(
            torch.cat([self._watchdog.has_fault.double()[None], counts])
        )
        # x - x is 0 for a finite x and NaN for any other, and is quicker to test than `isfinite`.
        zeros = [(value - value).sum() for value in must_be_finite.values()]
        values = torch.stack([*counts, *(each.double() for each in (*scalars.values(), *zeros))])
        if self._values is None:
            self._tags, self._watched = list(scalars), list(must_be_finite)
            self._values = lasting_zeros(values)
        self._values.copy_(values)
        return counts[1]

    def read(self, started: Moment, collected: Moment) -> Callable[[], Iteration]:
        assert self._values is not None
        copy = Readback(self._values)

        def result() -> Iteration:
            values = iter(copy.wait().tolist())
            faults, steps, episodes, return_sum, length_sum = (next(values) for _ in _COUNTS)
            if faults:
                self._watchdog.check()
                raise RunError("An env of another rank returned a value that is not finite.")
            scalars = {tag: next(values) for tag in self._tags}
            scalars["time/collect"] = collected.seconds_since(started)
            scalars["time/learn"] = copy.moment.seconds_since(collected)
            ruined = (name for name, zero in zip(self._watched, values, strict=True) if zero != 0)
            return Iteration(
                int(steps), int(episodes), return_sum, length_sum, scalars, next(ruined, None)
            )

        return result
