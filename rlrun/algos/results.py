"""Brings an iteration's numbers from the device to the host in one trip."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from rlrun.core.ranks import Ranks
from rlrun.core.reports import OWN_LENGTH, OWN_RETURN, Totals, add_totals
from rlrun.core.tensors import lasting_zeros
from rlrun.engine import Moment, Readback
from rlrun.errors import RunError
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Env

_COUNTS = ("env faults", "steps", "episodes", "return sum", "length sum")


class Iteration(NamedTuple):
    """What one iteration did, over all ranks."""

    steps: int
    episodes: int  # that ended in it
    return_sum: float
    length_sum: float
    scalars: dict[str, float]
    reports: Totals  # of the episodes that ended
    non_finite: str | None = None  # what training has ruined, if it diverged


class Results:
    """An iteration's last step calls `write`, and the host then calls `read`."""

    def __init__(self, env: Env, watchdog: Watchdog, ranks: Ranks) -> None:
        self._env, self._watchdog, self._ranks = env, watchdog, ranks
        self._reported: tuple[str, ...] = ()  # the tags of what comes along from the device
        self._values: Tensor | None = None
        self._tags: list[str] = []
        self._watched: list[str] = []

    def write(
        self, counts: Tensor, scalars: Mapping[str, Tensor], must_be_finite: Mapping[str, Tensor]
    ) -> Tensor:
        """`counts` is this rank's first four fields of `Iteration`. Returns all ranks' steps."""
        parts = [self._watchdog.has_fault.double()[None], counts]
        if not self._env.spec.is_external and (reports := self._env.take_reports()):
            self._reported = reports.tags
            parts.append(reports.values.sum(2).T.flatten())
        counts = self._ranks.all_reduce_(torch.cat(parts))
        # x - x is 0 for a finite x and NaN for any other, and is quicker to test than `isfinite`.
        zeros = [(value - value).sum() for value in must_be_finite.values()]
        values = torch.cat([counts, torch.stack([x.double() for x in (*scalars.values(), *zeros)])])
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
            reports = {tag: (next(values), next(values)) for tag in self._reported}
            add_totals(reports, self._reports_on_host())
            if OWN_RETURN in reports:
                return_sum, episodes = reports.pop(OWN_RETURN)
                length_sum, _ = reports.pop(OWN_LENGTH)
            scalars = {tag: next(values) for tag in self._tags}
            scalars["time/collect"] = collected.seconds_since(started)
            scalars["time/learn"] = copy.moment.seconds_since(collected)
            ruined = (name for name, zero in zip(self._watched, values, strict=True) if zero != 0)
            return Iteration(
                int(steps),
                int(episodes),
                return_sum,
                length_sum,
                scalars,
                reports,
                next(ruined, None),
            )

        return result

    def _reports_on_host(self) -> Totals:
        totals: Totals = {}
        if self._env.spec.is_external and (reports := self._env.take_reports()):
            own = dict(zip(reports.tags, reports.values.sum(2).T.tolist(), strict=True))
            for each in self._ranks.all_gather(own):
                add_totals(totals, each)
        return totals
