"""The loop that every algorithm runs in: iterate, evaluate, log, save, and stop when asked."""

import contextlib
import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from rlrun.algos.base import Algorithm
from rlrun.algos.results import Iteration
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.core.display import Display, Status
from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.ranks import Ranks
from rlrun.core.seeds import derive_seed
from rlrun.core.signals import StopRequest, rescuing
from rlrun.engine import FastSteps, is_asynchronous
from rlrun.errors import RunError, Stopped
from rlrun.runs.checkpoints import Checkpoint
from rlrun.training.progress import Progress
from rlrun.training.recorder import Recorder
from rlrun.training.scoring import Scoring

# A copy of the state is kept in memory, to be saved if an iteration cannot finish. It is made as
# often as this share of the time allows, and in any case once a second.
_SNAPSHOT_SHARE = 0.003
_MOST_SNAPSHOT_SECONDS = 1.0


class _Queued(NamedTuple):
    result: Callable[[], Iteration]
    check_faults: Callable[[], None]


@dataclasses.dataclass
class Loop:
    """Wall time affects only when it saves. Only the main rank has a `recorder`.

    A GPU is given the next iteration before the host reads the results of this one. But all results
    are read before an evaluation or a snapshot, so neither sees an unchecked state.
    """

    config: Config
    algorithm: Algorithm
    fast_steps: FastSteps
    progress: Progress
    ranks: Ranks
    scoring: Scoring
    recorder: Recorder | None
    display: Display

    def run(self, stop: StopRequest) -> None:
        """Train to the end. However else it ends, the last sound state is saved first."""
        self._clock_zero = time.perf_counter() - self.progress.seconds
        self._snapshot_time = self._save_time = time.perf_counter()
        self._seconds_between_snapshots = 0.0
        self._unsaved: Checkpoint | None = None
        self._queue: deque[_Queued] = deque()
        self.algorithm.catch_up(self.progress.steps, self.scoring.training_cap)
        try:
            with rescuing(self._save_snapshot):
                while not is_complete(self.config, self.progress):
                    self._launch(stop)
                    self._read_results(stop, leave=self._may_stay_queued())
                    self._keep_state(stop)
        except BaseException:
            self._save_snapshot()
            raise

    def _save_snapshot(self) -> None:
        if self.recorder and self._unsaved:
            with contextlib.suppress(RunError):  # the first failure is the one to report
                self.recorder.save(self._unsaved)

    def _launch(self, stop: StopRequest) -> None:
        if not self._queue:
            self._busy_since = time.perf_counter()
        number = self.progress.iterations + len(self._queue)
        if not self.config.compile:  # only eager code can draw from the global generators
            seed_generators(
                ALL_GENERATORS | {"cuda"},
                derive_seed(self.config.seed, "global", self.ranks.rank, number),
            )
        with stop.abandonable():
            result = self.algorithm.iterate(number)
        self._queue.append(_Queued(result, self.fast_steps.read_faults()))

    def _may_stay_queued(self) -> int:
        env, steps = self.algorithm.env, self.progress.steps
        if env.spec.is_external or not is_asynchronous(env.batch.device):
            return 0
        furthest = steps + len(self._queue) * self.algorithm.collector.most_steps
        return 0 if self._is_evaluated(steps, furthest) else 1

    def _is_evaluated(self, steps_before: int, steps_after: int) -> bool:
        every = settled(self.config.eval.every) or math.inf
        return steps_after >= self.config.steps or _passes(steps_before, steps_after, every)

    def _read_results(self, stop: StopRequest, leave: int) -> None:
        while len(self._queue) > leave:
            progress, before = self.progress, self.progress.steps
            with stop.abandonable():
                iteration = self._wait_for(self._queue.popleft())
                now = time.perf_counter()
                progress.add(iteration, now - self._busy_since)
                self._busy_since, scalars = now, {}
                if self._is_evaluated(before, progress.steps):
                    scalars = self.scoring.evaluate()
                    self.algorithm.catch_up(progress.steps, self.scoring.training_cap)
            progress.seconds = time.perf_counter() - self._clock_zero
            if scalars or _passes(before, progress.steps, settled(self.config.log_every) or 1):
                scalars |= progress.take_recent() | iteration.scalars | self.algorithm.env.logs()
                if self.recorder:
                    self.recorder.log(progress, scalars)
            self._show_status()

    def _wait_for(self, queued: _Queued) -> Iteration:
        queued.check_faults()
        iteration = queued.result()
        if iteration.non_finite:
            raise RunError(
                f"Training diverged: {iteration.non_finite} became non-finite in iteration "
                f"{self.progress.iterations + 1}, after {self.progress.steps:,} steps. Lower "
                "optim.lr, or look at the scale of the rewards with `rlrun check`."
            )
        if own := self.algorithm.env.take_own_episodes():
            episodes, returns, lengths = map(sum, zip(*self.ranks.all_gather(own), strict=True))
            return iteration._replace(episodes=episodes, return_sum=returns, length_sum=lengths)
        return iteration

    def _show_status(self) -> None:
        progress = self.progress
        self.display.status(
            Status(
                progress.steps,
                self.config.steps,
                progress.steps_per_second,
                progress.train_return,
                progress.eval_return,
                progress.eval_step,
            )
        )

    def _keep_state(self, stop: StopRequest) -> None:
        now, failure = time.perf_counter(), self.fast_steps.failure()
        is_done = is_complete(self.config, self.progress)
        wishes = (
            stop.signal_number,
            now - self._save_time >= self.config.checkpoint.every_seconds,
            now - self._snapshot_time >= self._seconds_between_snapshots,
            failure is not None,
        )
        # Ranks have their own clocks and signals, but must act together.
        signal_number, wants_save, wants_snapshot, has_failed = self.ranks.all_reduce_max(wishes)
        if has_failed:
            if signal_number:
                raise Stopped(signal_number)
            raise next(filter(None, self.ranks.all_gather(failure)))
        saves = signal_number or wants_save or is_done
        if saves or wants_snapshot:
            self._read_results(stop, leave=0)
            started = time.perf_counter()
            self._unsaved, self._snapshot_time = self._snapshot(), time.perf_counter()
            self._seconds_between_snapshots = min(
                _MOST_SNAPSHOT_SECONDS, (self._snapshot_time - started) / _SNAPSHOT_SHARE
            )
        if saves and self._unsaved:
            if self.recorder:
                self.recorder.save(self._unsaved)
            self._unsaved, self._save_time = None, time.perf_counter()
        if signal_number and not is_done:
            raise Stopped(signal_number)

    def _snapshot(self) -> Checkpoint:
        state = tree_map_only(
            torch.Tensor,
            lambda tensor: tensor.to("cpu", copy=True),
            dict(self.algorithm.state_dict()),
        )
        resumable = {"progress": dict(vars(self.progress)), "ranks": self.ranks.all_gather(state)}
        return self.scoring.policy_checkpoint() | resumable


def is_complete(config: Config, progress: Progress) -> bool:
    goal, reached = config.stop_at_return, progress.eval_return
    is_solved = goal is not None and reached is not None and reached >= goal
    return is_solved or progress.steps >= config.steps


def _passes(before: int, after: int, every: float) -> bool:
    return after // every > before // every
