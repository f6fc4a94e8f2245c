"""Finds the torch task that a config names."""

import contextlib
import inspect
from collections.abc import Collection
from typing import Any

import torch

from rlrun.config.env import TaskConfig
from rlrun.core.generators import repeatably
from rlrun.core.imports import import_object
from rlrun.core.noise import Noise
from rlrun.errors import UsageError
from rlrun.sim.contract import Review
from rlrun.sim.mujoco.task import MujocoTask
from rlrun.sim.task.interface import Task
from rlrun.sim.task.making import new_task
from rlrun.sim.task.parameters import TRIAL_ENVS, first_state, first_steps, tensors_in
from rlrun.sim.task.settings import checked_variations
from rlrun.variables.attributes import Attributes
from rlrun.variables.reach import Reach
from rlrun.variables.shared import SharedVariables

_TRIAL_STEPS = 3


class TaskSource:
    def __init__(self, config: TaskConfig) -> None:
        self.config = config
        self.sample = self.make()  # one to experiment on
        # What the task's code keeps on its class or module.
        self.shared = SharedVariables(Reach([self.sample]).variables)
        with self.shared.set_aside(), torch.no_grad():
            self.variations = checked_variations(self.sample, config)

    def make(self) -> Task:
        return load_task(self.config)

    def review(self) -> Review:
        """Refuses a task whose `observe` rests on statistics of the batches that it has seen."""
        views = []
        for seed in (1, 2):
            with self.shared.set_aside(), torch.no_grad(), repeatably():
                task = self.make()
                attributes = attributes_of(task)
                with contextlib.suppress(Exception):  # the run will report its fault in full
                    first_steps(task, _TRIAL_STEPS, seed)
                changed = (*attributes.changed(), *self.shared.changed())
                statistics = [each.label for each in changed if _is_of_whole_batch(each.get())]
                if not statistics:
                    return Review()
                state = first_state(task, Noise(TRIAL_ENVS, 1, torch.device("cpu")))
                views.append(list(tensors_in(task.observe(state))))
        if all(map(torch.equal, *views)):
            return Review()
        refusal = (
            f"{type(task).__name__}.observe() depends on what the task has seen before, through "
            f"{', '.join(statistics)}, and that cannot go with the policy. Have it give its values "
            "unscaled, since the policy normalizes them."
        )
        return Review(refusals=[refusal])


def attributes_of(task: Task, ignored: Collection[str] = ()) -> Attributes:
    """Without a compiled model, which never changes and would be slow to compare."""
    return Attributes(task, {*ignored, "_robot"} if isinstance(task, MujocoTask) else ignored)


def _is_of_whole_batch(value: Any) -> bool:
    """A value with a row per env belongs to an episode, as a filter's state does."""
    is_real = isinstance(value, float) or (torch.is_tensor(value) and value.is_floating_point())
    return is_real and TRIAL_ENVS not in getattr(value, "shape", ())


def load_task(config: TaskConfig) -> Task:
    task_class = import_object("env.target", config.target)
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise UsageError(
            f"env.target={config.target} must be a subclass of rlrun.sim.Task. "
            "For a Gymnasium environment, use env=gym env.id=module:Id-v0."
        )
    if inspect.isabstract(task_class):
        missing = ", ".join(sorted(task_class.__abstractmethods__))
        raise UsageError(f"env.target={config.target} must define {missing}.")
    try:
        task = new_task(task_class, config.kwargs)
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"env.kwargs={config.kwargs} do not suit {config.target}: {error}"
        ) from error
    for name in ("observation_space", "action_space", *task.physical_parameters):
        if not hasattr(task, name):
            raise UsageError(f"env.target={config.target} must have the attribute {name}.")
    config.check_suits(has_physics=isinstance(task, MujocoTask))
    return task
