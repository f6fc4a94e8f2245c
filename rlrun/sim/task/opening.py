"""Tries a torch task once, to learn what it offers and whether it can be compiled."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import torch

from rlrun.core.noise import Noise
from rlrun.core.user_code import blaming_user_code
from rlrun.engine import NotRecordable, record
from rlrun.sim.contract import Batch, Simulator
from rlrun.sim.task.env import TaskEnv
from rlrun.sim.task.parameters import TRIAL_ENVS
from rlrun.sim.task.settings import why_withheld
from rlrun.sim.task.source import TaskSource


def open_task(source: TaskSource, make: Callable[[Batch], TaskEnv]) -> Simulator:
    task, shared, cpu = source.sample, source.shared, torch.device("cpu")
    problem = "The task fails once its settings are tensors, and a drawn one has a value per env"
    with blaming_user_code(problem) if source.variations else contextlib.nullcontext():
        trial = make(Batch(TRIAL_ENVS, cpu, is_trial=True))
    step = functools.partial(trial.step, trial.legal_action(), Noise(TRIAL_ENVS, 1, cpu))
    with shared.set_aside(), torch.no_grad():
        step()  # checks the shapes of what the task returns
        reasons = {x: why_withheld(task, source.config, x) for x in task.physical_parameters}
    spec = dataclasses.replace(
        trial.spec,
        parameters=tuple(name for name, reason in reasons.items() if not reason),
        withheld={name: reason for name, reason in reasons.items() if reason},
    )

    @functools.cache
    def why_not_recordable() -> NotRecordable | None:
        try:
            with shared.set_aside(), torch.no_grad():
                record(step)
        except NotRecordable as error:
            return error
        return None

    return Simulator(spec, make, why_not_recordable, source.review)
