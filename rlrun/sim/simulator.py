"""Opens whichever kind of simulator a config names."""

import dataclasses
import functools
from typing import TYPE_CHECKING

from rlrun.config.env import EnvConfig, GymConfig, TaskConfig
from rlrun.config.parse import changed
from rlrun.config.schema import Config
from rlrun.core.imports import require
from rlrun.sim.contract import Review, Simulator

if TYPE_CHECKING:
    from rlrun.sim.gym.source import GymSource


def take_in(config: Config) -> tuple[Config, Simulator, Review]:
    """Open the simulator for a new run. Returns the config as that run is to store it."""
    if not isinstance(config.env, GymConfig):
        simulator = open_simulator(config.env)
        if simulator.given_model:
            config = changed(config, {"env.kwargs.model": str(simulator.given_model)})
        return config, simulator, simulator.review()
    from rlrun.sim.gym.intake import take_in_gym

    config, source, review = take_in_gym(config)
    return config, _gym_simulator(source), review


def open_simulator(config: EnvConfig) -> Simulator:
    """Check the config against the real simulator. Each kind's imports wait until it is used."""
    if isinstance(config, TaskConfig):
        return _open_task(config)
    if isinstance(config, GymConfig):
        return _open_gym(config)
    require("mjlab", "mjlab")
    from rlrun.sim.mjlab.env import MjlabEnv, describe_task

    spec = dataclasses.replace(
        describe_task(config), can_resume=False, is_made_for_gpus=True, widest_batch=4096
    )
    return Simulator(spec, functools.partial(MjlabEnv, config, spec))


def _open_task(config: TaskConfig) -> Simulator:
    from rlrun.sim.mujoco.task import MujocoTask
    from rlrun.sim.task.env import TaskEnv
    from rlrun.sim.task.opening import open_task
    from rlrun.sim.task.source import TaskSource

    source = TaskSource(config)
    if isinstance(source.sample, MujocoTask):
        from rlrun.sim.mujoco.opening import open_mujoco_task

        return open_mujoco_task(source, source.sample)
    return open_task(source, functools.partial(TaskEnv, source))


def _open_gym(config: GymConfig) -> Simulator:
    from rlrun.sim.gym.source import GymSource

    return _gym_simulator(GymSource(config))


def _gym_simulator(source: "GymSource") -> Simulator:
    from rlrun.sim.gym.env import GymEnv
    from rlrun.sim.gym.review import review_env

    review = functools.cache(functools.partial(review_env, source, is_for_training=False))
    make = functools.partial(GymEnv, source)
    return Simulator(source.spec, make, review=review, period_of_format_1=source.period_of_format_1)
