"""The interface for tasks whose physics is a MuJoCo model."""

import functools
import inspect
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from torch import Tensor

from rlrun.core.imports import require
from rlrun.core.user_code import blaming_user_code
from rlrun.errors import UsageError
from rlrun.sim.task.interface import Random, State, Task

if TYPE_CHECKING:
    from rlrun.sim.mujoco.contact_sensors import Contacts
    from rlrun.sim.mujoco.robot import Robot

_MOST_SUBSTEPS = 10_000


class MujocoTask(Task):
    """A `Task` in which MuJoCo moves the robot, between `control` and `step`.

    `start` may give `qpos` and `qvel`. From then on the state also holds the simulation's `qpos`,
    `qvel`, `sensordata` and `fields`, which are current after every reset and step.
    """

    model: str = ""  # an MJCF file, relative to the module of the class that names it
    substeps: int = 1  # of the physics, for each action
    # More of MuJoCo's data for the state, such as "xpos". "previous_xpos" is from a step before.
    fields: ClassVar[tuple[str, ...]] = ()
    # Sensors to add, by name: the net contact force on a geom or body, or on the first of two.
    contacts: ClassVar["Contacts"] = {}
    camera: ClassVar[str | None] = None  # for videos. By default one follows the robot.

    _given_model: object = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A subclass has its own __init__, which may compile the model before it returns.
        task = super().__new__(cls)
        task._given_model = kwargs.get("model")
        return task

    def __init__(self, model: str | None = None) -> None:
        """A `model` that is given as an argument is relative to the current folder."""
        if model is not None:
            self.model = model

    def make_model(self) -> Any:
        """The model as a `mujoco.MjSpec`. Override it to build one, or to edit the file's."""
        from rlrun.sim.mujoco.robot import read_spec

        if not self.model:
            raise UsageError(f"{type(self).__name__} must have a `model`, or a make_model().")
        if is_given := self.model == self._given_model:
            folder = Path()
        else:
            owners = [kind for kind in type(self).__mro__ if vars(kind).get("model") == self.model]
            module = inspect.getmodule(owners[-1] if owners else type(self))
            folder = Path(getattr(module, "__file__", "")).parent  # a notebook has no file
        path = folder / Path(self.model).expanduser()
        if not path.is_file():
            hint = " Give its place as +env.kwargs.model=FILE." * is_given
            raise UsageError(f"The model {path.absolute()} does not exist.{hint}")
        return read_spec(path)

    def start(self, random: Random) -> State:
        """The task's own first state. `qpos` and `qvel`, where given, place the robot."""
        return {}

    def control(self, state: State, action: Any, random: Random) -> dict[str, Tensor]:
        """The simulation's inputs for the coming step, such as `ctrl` and `xfrc_applied`."""
        is_box = isinstance(action, Tensor) and action.is_floating_point()
        if not (is_box and action[0].numel() == self.mj_model.nu):
            raise UsageError(
                f"{type(self).__name__} needs a control() method, or an action_space that is a Box "
                f"of floats with the shape ({self.mj_model.nu},), as its model's `ctrl` is."
            )
        return {"ctrl": action.reshape(len(action), -1)}

    @property
    def dt(self) -> float:  # type: ignore[override]
        return self.substeps * float(self.mj_model.opt.timestep)

    @property
    def mj_model(self) -> Any:
        """The compiled `mujoco.MjModel`, without any randomization. It is only to be read."""
        return self._robot.model

    def read(self, state: State, field: str, *names: str | int) -> Tensor:
        """A field's values for these joints, bodies or other parts, as [envs, columns].

        A name may be a pattern, such as "*_knee", or an id. Without any, it gives all.
        """
        if field not in state:
            raise UsageError(f'{type(self).__name__} reads {field}: add "{field}" to its `fields`.')
        return self._robot.select(state[field], field.removeprefix("previous_"), names)

    def sensor(self, state: State, *names: str) -> Tensor:
        return self.read(state, "sensordata", *names)

    def touches(self, state: State, name: str) -> Tensor:
        """For each env, whether this entry of `contacts` feels a force."""
        return self.sensor(state, name).abs().sum(1) > 0

    def columns(self, field: str, *names: str | int) -> list[int]:
        """Where `read` finds these parts, for writing to them."""
        return self._robot.columns(field, names)

    def keyframe(self, name: str | None = None) -> Tensor:
        """The `qpos` of a keyframe, or of the model as it is written, without a row per env."""
        return self._robot.keyframe(name).clone()

    @functools.cached_property
    def _robot(self) -> "Robot":
        require("mujoco", "mujoco", "mujoco.batch")
        from rlrun.sim.mujoco.robot import Robot

        return Robot(type(self).__name__, self.make_model, self.fields, self.contacts)


def robot_of(task: MujocoTask) -> "Robot":
    """Private on the task, so that a user's task is free to have a `robot` of its own."""
    return task._robot


def given_model(task: MujocoTask) -> Path | None:
    """The file that its `model` argument names, if it took that as it was."""
    path = Path(str(task.model)).expanduser().absolute()
    return path if task.model == task._given_model and path.suffix and path.is_file() else None


def compile_model(task: MujocoTask) -> None:
    """Now, while torch's default device is the task's."""
    name, substeps = type(task).__name__, task.substeps
    if type(substeps) is not int or not 1 <= substeps <= _MOST_SUBSTEPS:
        raise UsageError(
            f"{name}.substeps={substeps} must be a whole number from 1 to {_MOST_SUBSTEPS:,}."
        )
    with blaming_user_code(f"The model of {name} cannot be made"):
        period = substeps * task.mj_model.opt.timestep
    if not math.isclose(task.dt, period):
        raise UsageError(
            f"{name}.dt is {task.dt}, but {substeps} substeps of its model take {period:g} s. "
            "Set `substeps`, and leave dt out."
        )
