"""Brings an iteration's numbers from the device to the host in one trip."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from rlrun.algos.contract import Iteration
from rlrun.engine import Moment, Readback
from rlrun.errors import RunError
from rlrun.rollout.watchdog import Watchdog
from rlrun.team import Team

_COUNTS = ("env faults", "steps", "episodes", "return sum", "length sum")


class Report:
    """An iteration's last step calls `write`, and the host then calls `read`."""

    def __init__(self, watchdog: Watchdog, team: Team) -> None:
        self._watchdog, self._team = watchdog, team
        self._values: Tensor | None = None
        self._tags: list[str] = []
        self._watched: list[str] = []

    def write(
        self, counts: Tensor, scalars: Mapping[str, Tensor], must_be_finite: Mapping[str, Tensor]
    ) -> None:
        """`counts` has this rank's steps, and the number, return and length of its episodes."""
        counts = self._team.sum_(torch.cat([self._watchdog.has_fault.double()[None], counts]))
        # x - x is 0 for a finite x and NaN for any other, and is quicker to test than `isfinite`.
        zeros = [(value - value).sum() for value in must_be_finite.values()]
        values = torch.stack([*counts, *(each.double() for each in (*scalars.values(), *zeros))])
        if self._values is None:
            self._tags, self._watched = list(scalars), list(must_be_finite)
            with torch.inference_mode(False):  # or no later step outside that mode could write it
                self._values = torch.empty(values.shape, dtype=values.dtype, device=values.device)
        self._values.copy_(values)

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
