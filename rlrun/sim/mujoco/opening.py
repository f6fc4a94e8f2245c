"""Opens a `MujocoTask` as any torch task is, and adds what its model offers."""

import dataclasses
import functools

from rlrun.sim.contract import Simulator
from rlrun.sim.mujoco.engines import Engines
from rlrun.sim.mujoco.env import MujocoEnv
from rlrun.sim.mujoco.parameters import PARAMETERS, parameters_of
from rlrun.sim.mujoco.parts import AMOUNTS, parts_for
from rlrun.sim.mujoco.scene import Scene
from rlrun.sim.mujoco.task import MujocoTask, given_model, robot_of
from rlrun.sim.task.opening import open_task
from rlrun.sim.task.source import TaskSource


def open_mujoco_task(source: TaskSource, task: MujocoTask) -> Simulator:
    model, engines = task.mj_model, Engines(source.config, robot_of(task))
    simulator = open_task(source, functools.partial(MujocoEnv, engines, source))
    # A parameter of the task's own takes the place of the model's by that name.
    names = (*parameters_of(model, PARAMETERS), *AMOUNTS)
    offered = [name for name in names if name not in task.physical_parameters]
    spec = dataclasses.replace(
        simulator.spec,
        parameters=(*offered, *simulator.spec.parameters),
        amounts={name: unit for name, unit in AMOUNTS.items() if name in offered},
        find_parts=functools.partial(parts_for, model),
    )
    return simulator._replace(
        spec=spec,
        why_not_on_gpu=engines.why_not_on_gpu,
        make_scene=functools.partial(Scene, model, task.camera),
        given_model=given_model(task),
    )
