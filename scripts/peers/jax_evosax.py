"""evosax's ARS on gymnax, with each generation compiled by XLA as one call."""

from typing import Any

import jax
from evosax.algorithms import ARS
from evosax.problems import GymnaxProblem, networks

from scripts.peers.job import Job, steady_speed

_GENERATIONS_PER_WAIT = 8  # so that its device always has work queued


def speed(job: Job) -> float:
    sizes = (*job.hidden, 1)
    policy = networks.MLP(sizes, output_fn=networks.identity_output_fn, use_bias=bool(job.hidden))
    problem, key = GymnaxProblem(job.env_id, policy), jax.random.key(job.seed)
    solution = problem.sample(key)
    ars = ARS(job.envs, solution)
    params = ars.default_params

    def generation(carried: Any) -> Any:
        key, search, statistics = carried
        key, asking, playing, telling = jax.random.split(key, 4)
        population, search = ars.ask(asking, search, params)
        returns, statistics, _ = problem.eval(playing, population, statistics)
        return key, ars.tell(telling, population, -returns, search, params)[0], statistics

    compiled = jax.jit(generation)
    state = (key, ars.init(key, solution, params), problem.init(key))

    def iterate() -> int:
        nonlocal state
        for _ in range(_GENERATIONS_PER_WAIT):
            state = compiled(state)
        jax.block_until_ready(state)
        return int(_GENERATIONS_PER_WAIT * job.envs * problem.episode_length)

    # The warm-up's generations also let the state's types settle. Each change compiles again.
    return steady_speed(iterate, job.seconds)
