"""The loop that every algorithm runs in: iterate, evaluate, log, save, and stop when asked."""

import contextlib
import dataclasses
import math
import time
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from rlrun.algos.contract import Algorithm
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.errors import RunError, Stopped
from rlrun.evaluation import Evaluator
from rlrun.reporter import Reporter, Status
from rlrun.runs.checkpoints import Checkpoint
from rlrun.signals import StopRequest
from rlrun.team import Team
from rlrun.training.progress import Progress
from rlrun.training.recorder import Recorder

# A copy of the state is kept in memory this often, to be saved if an iteration cannot finish.
_SNAPSHOT_SECONDS = 1.0


@dataclasses.dataclass
class Loop:
    """The clock decides only when to save. Only the leading rank evaluates and records."""

    config: Config
    algorithm: Algorithm
    progress: Progress
    team: Team
    evaluator: Evaluator | None
    recorder: Recorder | None
    reporter: Reporter

    def run(self, stop: StopRequest) -> None:
        """Train to the end. However else it ends, the last sound state is saved first."""
        self._clock_zero = time.perf_counter() - self.progress.seconds
        self._snapshot_time = self._save_time = time.perf_counter()
        self._unsaved: Checkpoint | None = None
        try:
            while not is_complete(self.config, self.progress):
                self._iterate(stop)
                self._keep_state(stop)
        except BaseException:
            if self.recorder and self._unsaved:
                with contextlib.suppress(RunError):  # the first failure is the one to report
                    self.recorder.save(self._unsaved)
            raise

    def _iterate(self, stop: StopRequest) -> None:
        config, progress, before = self.config, self.progress, self.progress.steps
        with stop.abandonable():
            started = time.perf_counter()
            iteration = self.algorithm.iterate(progress.iterations, progress.steps)
            if own := self.algorithm.env.take_own_episodes():
                episodes, returns, lengths = map(sum, zip(*self.team.gather(own), strict=True))
                iteration = iteration._replace(
                    episodes=episodes, return_sum=returns, length_sum=lengths
                )
            progress.add(iteration, time.perf_counter() - started)
            is_last = progress.steps >= config.steps
            every = settled(config.eval.every) or math.inf
            scalars = self._evaluate() if is_last or _passes(before, progress.steps, every) else {}
        progress.seconds = time.perf_counter() - self._clock_zero
        if scalars or _passes(before, progress.steps, settled(config.log_every) or 1):
            scalars |= progress.take_recent() | iteration.scalars() | self.algorithm.env.logs()
            if self.recorder:
                self.recorder.log(progress, scalars)
        self.reporter.status(
            Status(
                progress.steps,
                config.steps,
                progress.steps_per_second,
                progress.train_return,
                progress.eval_return,
                progress.eval_step,
            )
        )

    def _evaluate(self) -> dict[str, float]:
        progress, started = self.progress, time.perf_counter()
        (score,) = self.team.leaders(self.evaluator.scores("selection") if self.evaluator else [])
        progress.eval_return, progress.eval_step = score.mean, progress.steps
        if progress.best is None or score.mean >= progress.best["eval_return"]:
            progress.best = self._policy_checkpoint() | {"eval_return": score.mean}
        return {
            "eval/return": score.mean,
            "eval/return_std": float(score.returns.std()),
            "eval/episode_length": float(score.lengths.mean()),
            "time/evaluate": time.perf_counter() - started,
        }

    def _keep_state(self, stop: StopRequest) -> None:
        now = time.perf_counter()
        is_done = is_complete(self.config, self.progress)
        wishes = (
            stop.signal_number,
            now - self._save_time >= self.config.checkpoint.every_seconds,
            now - self._snapshot_time >= _SNAPSHOT_SECONDS,
        )
        # Ranks have their own clocks and signals, but must act together.
        signal_number, wants_save, wants_snapshot = self.team.greatest(wishes)
        saves = signal_number or wants_save or is_done
        if saves or wants_snapshot:
            self._unsaved, self._snapshot_time = self._snapshot(), now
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
        resumable = {"progress": dict(vars(self.progress)), "ranks": self.team.gather(state)}
        return self._policy_checkpoint() | resumable

    def _policy_checkpoint(self) -> dict[str, Any]:
        policy = self.algorithm.policy.stored()
        return {"step": self.progress.steps, "config": self.config.plain(), "policy": policy}


def is_complete(config: Config, progress: Progress) -> bool:
    goal, reached = config.stop_at_return, progress.eval_return
    is_solved = goal is not None and reached is not None and reached >= goal
    return is_solved or progress.steps >= config.steps


def _passes(before: int, after: int, every: float) -> bool:
    return after // every > before // every
