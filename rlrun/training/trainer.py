"""Takes one run from its config, or its folder, to its summary."""

import contextlib
import dataclasses
import gc
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rlrun.algos.base import Algorithm
from rlrun.config.parse import changed
from rlrun.config.schema import LENGTH_KEYS, Config
from rlrun.core.display import Display
from rlrun.core.signals import StopRequest, handling_signals, stop_at_once
from rlrun.engine import CompileError, FastSteps, NotRecordable, configure_cpu, configure_cuda
from rlrun.errors import RlrunError, RunError, UsageError, describe
from rlrun.policy import Policy
from rlrun.rollout.evaluation import EvaluationSettings, Evaluator
from rlrun.rollout.video import film_as_gif
from rlrun.runs.checkpoints import LAST, Checkpoints, Loaded
from rlrun.runs.folder import Run
from rlrun.runs.loggers.process import catch_up_loggers
from rlrun.runs.meta import describe_process
from rlrun.sim.gym.live import closing_live_envs
from rlrun.training import continuation
from rlrun.training.assembly import Plan, build_algorithm, restore
from rlrun.training.callbacks import Callbacks
from rlrun.training.devices import explaining_gpu_memory
from rlrun.training.engines import next_engine, start_engine
from rlrun.training.loop import Loop
from rlrun.training.plan import make_plan
from rlrun.training.progress import Progress
from rlrun.training.recorder import Recorder, explaining_disk_errors
from rlrun.training.resources import Resources
from rlrun.training.scoring import Scoring
from rlrun.training.timetable import Timetable


def train(
    requested: Config,
    folder: Path,
    resources: Resources,
    display: Display,
    changes: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
) -> Run:
    """Start a run in `folder`, or go on with the one that this config began there.

    `changes` are those of a `resume` that did not reach this run. `callbacks` come
    after the config's.
    """
    run = Run(resources.ranks.broadcast(folder))
    with handling_signals(stop_at_once), closing_live_envs(), contextlib.ExitStack() as stack:
        plan = None
        if not resources.ranks.broadcast(run.exists()):
            run.check_is_free()
            # Before the folder is made, so that a refusal leaves nothing behind.
            plan = make_plan(changed(requested, changes or {}), resources, display.note)
        trainer = _Trainer(run, resources, display, stack, callbacks)
        if plan is None or resources.ranks.broadcast(run.exists()):  # another process was quicker
            trainer.go_on(continuation.require_same_request(run, requested) | dict(changes or {}))
        else:
            trainer.begin(plan, requested)
    return run


def resume(run: Run, changes: Mapping[str, Any], resources: Resources, display: Display) -> Run:
    continuation.check_resume_keys(changes)
    with handling_signals(stop_at_once), closing_live_envs(), contextlib.ExitStack() as stack:
        _Trainer(run, resources, display, stack).go_on(changes)
    return run


class _Trainer:
    def __init__(
        self,
        run: Run,
        resources: Resources,
        display: Display,
        stack: contextlib.ExitStack,
        callbacks: Sequence[Any] = (),
    ) -> None:
        self._given_callbacks = callbacks
        self._run, self._resources, self._display = run, resources, display
        self._ranks = resources.ranks
        self._checkpoints = Checkpoints(run)
        if self._ranks.is_main:
            stack.enter_context(run.locked())

    def begin(self, plan: Plan, requested: Config) -> None:
        meta = describe_process(self._resources.device(plan.config.device))
        meta["requested"] = requested.plain()
        if self._ranks.is_main:
            with explaining_disk_errors(self._run):
                self._run.write_config(plan.config, meta)
        self._train(plan, meta, None, insists_on_compiling=requested.compile is True)

    def go_on(self, changes: Mapping[str, Any]) -> None:
        run, note = self._run, self._display.note
        newest = self._checkpoints.newest_sound(note)
        checkpoint = newest.checkpoint if newest else None
        config = continuation.continued_config(run, changes, checkpoint, self._resources)
        if (
            checkpoint
            and run.is_finished
            and Timetable.of(config).is_complete(Progress(**checkpoint["progress"]))
        ):
            goals = [key for key in LENGTH_KEYS[1:] if getattr(config, key) is not None]
            more = " ".join(["a larger steps=N", *(f"{key}=null" for key in goals)])
            note(f"{run} is finished. `rlrun resume` with {more} trains it further.")
            if self._ranks.is_main and config.loggers:
                catch_up_loggers(config.loggers, run, note)
            return
        if checkpoint is None and run.is_finished:
            raise UsageError(
                f"{run} is finished, but its {LAST}.pt is gone, and a resume would restart it at "
                "step 0. For a new run that starts from its policy, use: rlrun train init_from=RUN"
            )
        plan = make_plan(config, self._resources, note, run.config_values if checkpoint else None)
        if checkpoint:
            note(f"Resuming from step {checkpoint['step']:,}.")
        else:
            note("The run has no checkpoint yet, so it starts again from step 0.")
        meta = run.meta
        this_process = describe_process(self._resources.device(plan.config.device))
        meta["resumed"] = [*meta.get("resumed", []), this_process]
        self._train(plan, meta, newest, insists_on_compiling=changes.get("compile") is True)

    def _train(
        self, plan: Plan, meta: dict[str, Any], start: Loaded | None, insists_on_compiling: bool
    ) -> None:
        """Train by the planned engine or, from the last sound state, by the next that works."""
        note = self._display.note
        while True:
            try:
                with explaining_gpu_memory(plan.config), contextlib.ExitStack() as stack:
                    return self._attempt(plan, meta, start, stack)
            except (CompileError, NotRecordable) as failure:
                engine = next_engine(plan.config, failure, insists_on_compiling, note)
            gc.collect()  # steps refer to their owners, which would keep their memory
            # The algorithm is built anew, since each engine has its own layout and rounding.
            plan = dataclasses.replace(plan, config=changed(plan.config, engine))
            self._ranks.all_gather(None)  # the main rank has saved
            start = self._checkpoints.newest_sound(lambda _: None)

    def _attempt(
        self, plan: Plan, meta: dict[str, Any], start: Loaded | None, stack: contextlib.ExitStack
    ) -> None:
        config, ranks, display = plan.config, self._ranks, self._display
        algorithm, progress, fast_steps = self._assemble(plan, start, stack)
        if start:
            continuation.note_if_inexact(self._run, config, self._resources, display.note)
        ranks.all_gather(None)  # every rank has read the folder before the main one changes it

        stop, evaluator = StopRequest(), None
        if ranks.is_main:
            settings = EvaluationSettings.of(config, self._resources.cores)
            evaluator = Evaluator(algorithm.policy, plan.simulator, [config.conditions], settings)
            stack.callback(evaluator.close)
        scoring = Scoring(config, algorithm, progress, ranks, evaluator, display.note)
        if start and start.checkpoint["format_version"] == 1:
            scoring.score_best_again()
        callbacks = Callbacks(self._run)
        if ranks.is_main:
            callbacks = Callbacks(self._run, config.callbacks, self._given_callbacks)
            callbacks.load(start.checkpoint.get("callbacks", {}) if start else {})
        seed = None if config.compile else config.seed
        parts = (algorithm, fast_steps, progress, ranks, scoring, None, callbacks, display)
        loop = Loop(Timetable.of(config), seed, *parts)
        stack.enter_context(stop.listening())
        if not ranks.is_main:
            loop.run(stop)
            return
        with explaining_disk_errors(self._run):
            self._run.clear_summary()
            self._run.write_config(config, meta)
            if start:
                self._checkpoints.go_on_from(start)
            loop.recorder = recorder = Recorder(
                self._run, self._checkpoints, config, progress, display.note
            )
        with (
            contextlib.closing(recorder),
            self._summarizing_failure(recorder),
            explaining_gpu_memory(config),
        ):
            loop.run(stop)
            with stop.abandonable():
                score = scoring.score_best()
                if config.eval.video:
                    self._film(algorithm.policy, plan, recorder, progress.steps)
            recorder.summarize("finished", **score.plain())
        for note in score.notes:
            display.note(note)
        callbacks.call("on_end", progress.steps, self._run.summary)

    def _assemble(
        self, plan: Plan, start: Loaded | None, stack: contextlib.ExitStack
    ) -> tuple[Algorithm, Progress, FastSteps]:
        resources, display = self._resources, self._display
        stack.enter_context(torch.no_grad())
        stack.enter_context(configure_cuda(resources.device(plan.config.device)))
        stack.enter_context(configure_cpu(1))  # so that the first weights round alike
        algorithm = build_algorithm(plan, resources, stack)
        stack.enter_context(configure_cpu(plan.operator_threads))
        checkpoint = start.checkpoint if start else None
        progress = restore(algorithm, checkpoint, self._ranks.rank, display.note)
        failure = None
        try:
            fast_steps = start_engine(algorithm, plan, resources.cores, display)
        except (CompileError, NotRecordable) as error:
            failure = type(error)(str(error))  # without the traceback, which holds the algorithm
        for each in filter(None, self._ranks.all_gather(failure)):
            raise each
        return algorithm, progress, fast_steps

    def _film(self, policy: Policy, plan: Plan, recorder: Recorder, step: int) -> None:
        """A missing clip is no reason to fail a finished run."""
        try:
            gif = film_as_gif(policy, plan.simulator, plan.config)
        except RlrunError as error:
            self._display.note(f"There is no clip for TensorBoard. {error}")
        else:
            recorder.add_clip(step, gif)

    @contextlib.contextmanager
    def _summarizing_failure(self, recorder: Recorder) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            recorder.summarize("interrupted")
            again = f"rlrun resume {shlex.quote(str(self._run))}"
            self._display.note(
                f"Stopped and saved at step {recorder.saved.steps:,}. To go on: {again}"
            )
            raise
        except (CompileError, NotRecordable):
            raise  # the run goes on by another engine
        except Exception as error:
            with contextlib.suppress(RunError):  # the first failure is the one to report
                recorder.summarize("failed", error=describe(error))
            raise
