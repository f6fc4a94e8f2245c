"""Finds the torch task that a config names."""

import inspect

import torch

from rlrun.config.env import TaskConfig
from rlrun.core.generators import is_generator, repeatably
from rlrun.core.imports import import_object
from rlrun.core.noise import Noise, Random
from rlrun.errors import UsageError
from rlrun.sim.contract import Review
from rlrun.sim.task.interface import Task
from rlrun.sim.task.parameters import tensors_in
from rlrun.sim.task.settings import checked_variations
from rlrun.variables.attributes import Attributes
from rlrun.variables.reach import Reach
from rlrun.variables.shared import SharedVariables

_TRIAL_ENVS = 7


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
        with self.shared.set_aside(), torch.no_grad():
            task, noise = self.make(), Noise(_TRIAL_ENVS, 1, torch.device("cpu"))
            state = task.start(Random(noise, "start"))

            def observed() -> list[torch.Tensor]:
                with repeatably():
                    return [each.clone() for each in tensors_in(task.observe(dict(state)))]

            attributes, first = Attributes(task), observed()
            task.observe(task.start(Random(noise.draw(1), "start")))
            kept = [each for each in attributes.changed() if not is_generator(each.get())]
            names = [each.label for each in (*kept, *self.shared.changed())]
            if not names or all(map(torch.equal, first, observed())):
                return Review()
        return Review(
            refusals=[
                f"{type(task).__name__}.observe() depends on what it has seen before, through "
                f"{', '.join(names)}, and that cannot go with the policy. Have it give its values "
                "unscaled, since the policy normalizes them, or keep a filter in the state."
            ]
        )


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
        # What it draws for itself, such as a terrain, must be the same in every copy.
        with repeatably():
            task = task_class(**config.kwargs)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"env.kwargs={config.kwargs} do not suit {config.target}: {error}"
        ) from error
    for name in ("observation_space", "action_space", *task.physical_parameters):
        if not hasattr(task, name):
            raise UsageError(f"env.target={config.target} must have the attribute {name}.")
    # Every instance of a dataclass gets the very tensor that is a field's default.
    for name, value in vars(task).items():
        if value is getattr(task_class, name, None) and isinstance(value, torch.Tensor):
            vars(task)[name] = value.clone()
    return task
