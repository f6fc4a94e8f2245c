"""The speed that a workload would have if all but its largest cost were free."""

import itertools
import time
from typing import Any

import gymnasium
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


def physics(job: Job, env_name: str) -> float:
    """The time inside `mujoco.batch` alone, under the actions of an untrained policy."""
    from rlrun.config.compose import compose
    from rlrun.core.actions import ActionLayout
    from rlrun.core.noise import Noise
    from rlrun.sim.contract import Batch
    from rlrun.sim.simulator import open_simulator

    device, chance = torch.device("cpu"), torch.Generator().manual_seed(0)
    simulator = open_simulator(compose([f"env={env_name}"]).env)
    env: Any = simulator.make(Batch(job.envs, device, cores=usable_cores()))
    noise, actions = Noise(job.envs, 1, device), ActionLayout(simulator.spec.actions)
    env.reset(noise.draw(0))
    sims = env.physics._sims
    step, seconds, steps = sims.step, 0.0, 0

    def timed_step(*arguments: Any) -> None:
        nonlocal seconds
        started = time.perf_counter()
        step(*arguments)
        seconds += time.perf_counter() - started

    sims.step = timed_step
    while seconds < job.seconds:
        choice = 0.6 * torch.randn(job.envs, actions.width, generator=chance)
        env.step(actions.scale(choice), noise.draw(0, steps))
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
