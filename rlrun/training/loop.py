"""The loop that every algorithm runs in: iterate, evaluate, log, save, and stop when asked."""

import contextlib
import dataclasses
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from rlrun.algos.base import Algorithm
from rlrun.algos.results import Iteration
from rlrun.core.display import Display, Status
from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.ranks import Ranks
from rlrun.core.reports import BLOW_UP, BLOW_UP_CAUSE
from rlrun.core.seeds import derive_seed
from rlrun.core.signals import StopRequest, rescuing
from rlrun.engine import FastSteps, is_asynchronous
from rlrun.errors import RunError, Stopped
from rlrun.runs.checkpoints import Checkpoint
from rlrun.training.callbacks import Callbacks
from rlrun.training.progress import Progress
from rlrun.training.recorder import Recorder
from rlrun.training.scoring import Scoring
from rlrun.training.timetable import Timetable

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

    timetable: Timetable
    global_seed: int | None  # for eager code, which alone can draw from the global generators
    algorithm: Algorithm
    fast_steps: FastSteps
    progress: Progress
    ranks: Ranks
    scoring: Scoring
    recorder: Recorder | None
    callbacks: Callbacks
    display: Display

    def run(self, stop: StopRequest) -> None:
        """Train to the end. However else it ends, the last sound state is saved first."""
        self._clock_zero = time.perf_counter() - self.progress.seconds
        self._snapshot_time = self._save_time = time.perf_counter()
        self._seconds_between_snapshots = 0.0
        self._unsaved: Checkpoint | None = None
        self._queue: deque[_Queued] = deque()
        self._has_blown_up = False
        self._has_callbacks = self.ranks.broadcast(bool(self.callbacks))
        self.algorithm.catch_up(self.progress.steps, self.scoring.training_cap)
        try:
            with rescuing(self._save_snapshot):
                while not self.timetable.is_complete(self.progress):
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
        if self.global_seed is not None:
            seed = derive_seed(self.global_seed, "global", self.ranks.rank, number)
            seed_generators(ALL_GENERATORS | {"cuda"}, seed)
        with stop.abandonable():
            result = self.algorithm.iterate(number)
        self._queue.append(_Queued(result, self.fast_steps.read_faults()))

    def _may_stay_queued(self) -> int:
        env, steps = self.algorithm.env, self.progress.steps
        if env.spec.is_external or self._has_callbacks or not is_asynchronous(env.batch.device):
            return 0
        furthest = steps + len(self._queue) * self.algorithm.collector.most_steps
        return 0 if self.timetable.is_evaluated(steps, furthest) else 1

    def _read_results(self, stop: StopRequest, leave: int) -> None:
        while len(self._queue) > leave:
            progress, before = self.progress, self.progress.steps
            with stop.abandonable():
                iteration = self._wait_for(self._queue.popleft())
                now = time.perf_counter()
                seconds, self._busy_since, scalars = now - self._busy_since, now, {}
                progress.add(iteration, seconds)
                if self._has_callbacks:
                    self._tell_callbacks("on_iteration", Progress.scalars_of(iteration, seconds))
                is_stopped = progress.stopped_within == self.timetable.steps
                if is_stopped or self.timetable.is_evaluated(before, progress.steps):
                    scalars = self._evaluate()
            progress.seconds = time.perf_counter() - self._clock_zero
            if scalars or self.timetable.is_logged(before, progress.steps):
                scalars |= progress.take_recent() | iteration.scalars
                if self.recorder:
                    self.recorder.log(progress, scalars)
            self._show_status()

    def _evaluate(self) -> dict[str, float]:
        scalars = self.scoring.evaluate()
        if self.algorithm.env.spec.is_single:  # the evaluation has used it
            self.algorithm.restart_episodes(self.progress.iterations)
        self.algorithm.catch_up(self.progress.steps, self.scoring.training_cap)
        if self._has_callbacks:
            self._tell_callbacks("on_evaluation", scalars)
        return scalars

    def _tell_callbacks(self, hook: str, scalars: dict[str, float]) -> None:
        if self.ranks.broadcast(self.callbacks.call(hook, self.progress.steps, scalars)):
            self.progress.stopped_within = self.timetable.steps

    def _wait_for(self, queued: _Queued) -> Iteration:
        queued.check_faults()
        iteration = queued.result()
        if iteration.reports.get(BLOW_UP, (0, 0))[0] and not self._has_blown_up:
            self._has_blown_up = True
            self.display.note(f"A simulation blew up: {BLOW_UP_CAUSE}")
        if iteration.non_finite:
            raise RunError(
                f"Training diverged: {iteration.non_finite} became non-finite in iteration "
                f"{self.progress.iterations + 1}, after {self.progress.steps:,} steps. Lower "
                "optim.lr, or look at the scale of the rewards with `rlrun check`."
            )
        return iteration

    def _show_status(self) -> None:
        progress, criterion = self.progress, self.timetable.criterion
        chosen = {} if criterion.metric == "return" else {criterion.tag: progress.eval_metric}
        reports = progress.latest_reports
        self.display.status(
            Status(
                progress.steps,
                self.timetable.steps,
                progress.steps_per_second,
                progress.train_return,
                progress.eval_return,
                progress.eval_step,
                criterion.merit(progress.eval_metric),
                chosen | {tag: x for tag, x in reports.items() if x or tag != BLOW_UP},
            )
        )

    def _keep_state(self, stop: StopRequest) -> None:
        now, failure = time.perf_counter(), self.fast_steps.failure()
        is_done = self.timetable.is_complete(self.progress)
        wishes = (
            stop.signal_number,
            now - self._save_time >= self.timetable.seconds_per_save,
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
        return self.scoring.policy_checkpoint() | {
            "progress": vars(self.progress.copy()),
            "ranks": self.ranks.all_gather(state),
            "callbacks": self.callbacks.save(),
        }
