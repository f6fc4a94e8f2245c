"""Makes copies of a task that are all alike, and share nothing."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from rlrun.core.generators import repeatably
from rlrun.sim.mujoco.task import MujocoTask, compile_model
from rlrun.sim.task.interface import Task


def new_task(kind: type[Task], kwargs: Mapping[str, Any]) -> Task:
    with repeatably():  # for what it draws itself, such as a terrain
        task = kind(**kwargs)
        if isinstance(task, MujocoTask):
            compile_model(task)
    # Every instance of a dataclass gets the very tensor that is a field's default.
    for name, value in vars(task).items():
        if isinstance(value, Tensor) and isinstance(getattr(kind, name, None), Tensor):
            vars(task)[name] = value.clone()
    return task
