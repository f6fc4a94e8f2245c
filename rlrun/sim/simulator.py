"""Opens whichever kind of simulator a config names."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch

from rlrun.config.env import EnvConfig, GymConfig, MujocoConfig, TaskConfig
from rlrun.config.schema import Config
from rlrun.core.imports import require
from rlrun.core.user_code import blaming_user_code
from rlrun.engine import NotRecordable, record
from rlrun.sim.contract import Batch, Env, Review, Spec

if TYPE_CHECKING:
    from rlrun.sim.gym.source import GymSource

# Unusual, so that a task's [envs, 3] is not mistaken for [3, envs] when its shapes are checked.
_TRIAL_BATCH = 7


class Simulator(NamedTuple):
    spec: Spec
    make: Callable[[Batch], Env]
    why_not_recordable: Callable[[], NotRecordable | None] = lambda: None  # if it is a torch task
    review: Callable[[], Review] = Review  # of what a score is made with
    # Format 1 missed an action repeat in a Gymnasium env's registration.
    period_of_format_1: float | None = None


def take_in(config: Config) -> tuple[Config, Simulator, Review]:
    """Open the simulator for a new run. Returns the config as that run is to store it."""
    if not isinstance(config.env, GymConfig):
        simulator = open_simulator(config.env)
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
    if isinstance(config, MujocoConfig):
        return _open_mujoco(config)
    require("mjlab", "mjlab")
    from rlrun.sim.mjlab.env import MjlabEnv, describe_task

    spec = dataclasses.replace(
        describe_task(config), can_resume=False, is_made_for_gpus=True, widest_batch=4096
    )
    return Simulator(spec, functools.partial(MjlabEnv, config, spec))


def _open_task(config: TaskConfig) -> Simulator:
    from rlrun.core.noise import Noise
    from rlrun.sim.task.env import TaskEnv
    from rlrun.sim.task.settings import why_withheld
    from rlrun.sim.task.source import TaskSource

    source, cpu = TaskSource(config), torch.device("cpu")
    make, task, shared = functools.partial(TaskEnv, source), source.sample, source.shared
    problem = "The task fails once its settings are tensors, and a drawn one has a value per env"
    with blaming_user_code(problem) if source.variations else contextlib.nullcontext():
        trial = make(Batch(_TRIAL_BATCH, cpu))
    with shared.set_aside(), torch.no_grad():
        noise = Noise(_TRIAL_BATCH, 1, cpu)
        trial.receive(noise)  # checks the shapes of what the task returns
        reasons = {name: why_withheld(task, config, name) for name in task.physical_parameters}
        spec = dataclasses.replace(
            trial.spec,
            parameters=tuple(name for name, reason in reasons.items() if not reason),
            withheld={name: reason for name, reason in reasons.items() if reason},
        )

    @functools.cache
    def why_not_recordable() -> NotRecordable | None:
        try:
            with shared.set_aside(), torch.no_grad():
                record(functools.partial(trial.receive, noise))
        except NotRecordable as error:
            return error
        return None

    return Simulator(spec, make, why_not_recordable, source.review)


def _open_gym(config: GymConfig) -> Simulator:
    from rlrun.sim.gym.source import GymSource

    return _gym_simulator(GymSource(config))


def _gym_simulator(source: "GymSource") -> Simulator:
    from rlrun.sim.gym.env import GymEnv
    from rlrun.sim.gym.review import review_env

    review = functools.cache(functools.partial(review_env, source, is_for_training=False))
    make = functools.partial(GymEnv, source)
    return Simulator(source.spec, make, review=review, period_of_format_1=source.period_of_format_1)


def _open_mujoco(config: MujocoConfig) -> Simulator:
    require("mujoco", "mujoco", "mujoco.batch")
    from rlrun.sim.gym.source import GymSource
    from rlrun.sim.mujoco.env import MujocoEnv

    source = GymSource(GymConfig(id=config.id))

    def make(batch: Batch) -> Env:
        threads = batch.cores if config.workers == "auto" else max(1, config.workers)
        return MujocoEnv(source, batch, threads)

    return Simulator(dataclasses.replace(source.spec, tags=(), widest_batch=256), make)
