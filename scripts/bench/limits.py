"""The speed that a workload would have if all but its largest cost were free."""

import itertools
import time
from typing import Any

import gymnasium
import numpy as np
import torch

from rlrun.core.machine import usable_cores
from scripts.peers.job import Job, steady_speed


def matrix_products(job: Job) -> float:
    """The networks' products at the speed that torch reaches on large matrices."""
    side, env = 1024, gymnasium.make(job.env_id)
    matrix = torch.randn(side, side)

    def multiply() -> int:
        torch.mm(matrix, matrix)
        return side**3

    widths = [gymnasium.spaces.flatdim(env.observation_space), *job.hidden, 1]
    per_pass = 2 * sum(narrow * wide for narrow, wide in itertools.pairwise(widths))
    return steady_speed(multiply, 1.0) / (per_pass * (1 + 3 * job.epochs))


def physics(job: Job) -> float:
    """The time inside `mujoco.batch` alone, under the actions of an untrained policy."""
    from rlrun.config.env import MujocoConfig
    from rlrun.core.noise import Noise
    from rlrun.sim.contract import Batch
    from rlrun.sim.simulator import open_simulator

    device, chance = torch.device("cpu"), np.random.default_rng(0)
    simulator = open_simulator(MujocoConfig.model_validate({"id": job.env_id}))
    env: Any = simulator.make(Batch(job.envs, device, cores=usable_cores()))
    env.reset(Noise(job.envs, 1, device))
    step, seconds, steps = env._sims.step, 0.0, 0

    def timed_step(*arguments: Any) -> None:
        nonlocal seconds
        started = time.perf_counter()
        step(*arguments)
        seconds += time.perf_counter() - started

    env._sims.step, (actions,) = timed_step, env.exchange.actions
    while seconds < job.seconds:
        actions[:] = chance.normal(0, 0.6, actions.shape).clip(-1, 1)
        env.simulate()
        steps += job.envs
    return steps / seconds


def one_env(job: Job) -> float:
    env = gymnasium.make(job.env_id)
    actions = [env.action_space.sample() for _ in range(1000)]

    def play() -> int:
        env.reset()
        for action in actions:
            env.step(action)
        return len(actions)

    return steady_speed(play, 1.0)
