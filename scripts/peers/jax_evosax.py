"""evosax's ARS on gymnax, with each generation compiled by XLA as one call."""

from typing import Any

import jax
from evosax.algorithms import ARS
from evosax.problems import GymnaxProblem, networks

from scripts.peers.job import Job, steady_speed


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
        state = jax.block_until_ready(compiled(state))
        return int(job.envs * problem.episode_length)

    for _ in range(2):  # its state's types settle only then, and each change compiles again
        iterate()
    return steady_speed(iterate, job.seconds)
