"""Runs steps by their fast forms, and compares those with eager code as the run goes on."""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rlrun.engine import cache
from rlrun.engine.agreement import find_disagreement
from rlrun.engine.failures import CompileError, NotRepeatable
from rlrun.engine.guard import NO_FAULT
from rlrun.engine.readback import Readback
from rlrun.engine.recording import Recording
from rlrun.engine.step import Runner, Step
from rlrun.errors import RunError

# Calls 0, 1, 5, 21 and so on are compared, and then one in every million.
_GAP_GROWTH = 4
_WIDEST_GAP = 1_000_003
# Code from the cache has been through that before. After call 0, it gets this share of the time.
_SHARE_FOR_CACHED_CODE = 0.005
_CALLS_TO_PUT_OFF = 17


class Recorded(NamedTuple):
    step: Step
    lanes: list[Recording]

    def disagreement_with(self, fast: Runner) -> str | None:
        written = [tensor for lane in self.lanes for tensor in lane.written]
        return find_disagreement(self.step.run_eagerly, functools.partial(fast, 1), written)

    def require_agreement(self, fast: Runner) -> None:
        if problem := self.disagreement_with(fast):
            raise CompileError(problem)


class Built(NamedTuple):
    run: Runner
    entry: Path | None = None  # of the cache
    was_cached: bool = False


class FastSteps:
    """Takes over the steps' `run`. A comparison changes nothing, so runs do not depend on them.

    After a `failure`, all the steps run eagerly again. So the iteration ends soundly, and
    ranks can settle together what to do next.
    """

    def __init__(self, steps: Sequence[Recorded] = (), built: Sequence[Built] = ()) -> None:
        self._failure: CompileError | NotRepeatable | None = None
        self._side_effects = [recorded.lanes[0].side_effects for recorded in steps]
        self._steps = [recorded.step for recorded in steps]
        self._guards = [lane.guard for each in steps for lane in each.lanes]
        allowance = _Allowance()
        for recorded, fast in zip(steps, built, strict=True):
            recorded.step.run = _CheckedRunner(recorded, fast, allowance, self._give_up)

    def failure(self) -> CompileError | NotRepeatable | None:
        """Why the fast forms can no longer be trusted, if they cannot."""
        for name in filter(None, (each.changed_variable() for each in self._side_effects)):
            return NotRepeatable(f"it reads {name}, which has changed since it was recorded")
        return self._failure

    def read_faults(self) -> Callable[[], None]:
        """Starts a read. Calling the result raises if a task had met a fault by then."""
        reads = [(Readback(each.fault), each) for each in self._guards if each.fault is not None]

        def check() -> None:
            for fault, guard in reads:
                if (number := int(fault.wait())) != NO_FAULT:
                    raise RunError(guard.messages[number])

        return check

    def _give_up(self, disagreement: str) -> None:
        self._failure = CompileError(disagreement)
        for step in self._steps:
            step.run = step.run_eagerly


class _Allowance:
    """The time that comparisons may take, which grows as the run goes on."""

    def __init__(self) -> None:
        self._paid_off_at = time.perf_counter()

    def covers(self, seconds: float) -> bool:
        return (time.perf_counter() - self._paid_off_at) * _SHARE_FOR_CACHED_CODE >= seconds

    def spend(self, seconds: float) -> None:
        self._paid_off_at += seconds / _SHARE_FOR_CACHED_CODE


class _CheckedRunner:
    def __init__(
        self,
        recorded: Recorded,
        built: Built,
        allowance: _Allowance,
        give_up: Callable[[str], None],
    ) -> None:
        self._recorded, self._built, self._give_up = recorded, built, give_up
        self._fast, self._allowance = built.run, allowance
        self._gap, self._calls_until_check = 1, 0
        self._seconds_per_check = 0.0

    def __call__(self, times: int) -> None:
        while times > self._calls_until_check and self._can_afford_check():
            self._fast(self._calls_until_check)
            times -= self._calls_until_check
            self._calls_until_check = self._gap
            self._gap = min(self._gap * _GAP_GROWTH, _WIDEST_GAP)
            started, is_first = time.perf_counter(), not self._seconds_per_check
            self._check()
            self._seconds_per_check = time.perf_counter() - started
            if self._built.was_cached and not is_first:
                self._allowance.spend(self._seconds_per_check)
        self._calls_until_check -= times
        if self._calls_until_check < 0:
            self._calls_until_check = _CALLS_TO_PUT_OFF
        self._fast(times)

    def _can_afford_check(self) -> bool:
        is_free = not (self._built.was_cached and self._seconds_per_check)
        return is_free or self._allowance.covers(self._seconds_per_check)

    def _check(self) -> None:
        if problem := self._recorded.disagreement_with(self._fast):
            self._fast = self._recorded.step.run_eagerly
            self._give_up(problem)
            if self._built.entry:
                cache.discard(self._built.entry)
