"""Rejax: PureJaxRL-style PPO, with the environment and the whole loop compiled by XLA."""

from collections.abc import Callable
from typing import Any

import jax
from rejax import PPO

from scripts.peers.job import Job, steady_speed

_STEPS_PER_CALL = 32_768
_ITERATIONS_PER_GPU_CALL = 16  # so that the wait after each call costs it nothing
_STEPS_PER_EVALUATION = 8192
_MOST_STEPS = 2_000_000


def _make(job: Job, **options: Any) -> Any:
    return PPO.create(
        env=job.env_id,
        num_envs=job.envs,
        num_steps=job.rollout_steps,
        num_minibatches=job.minibatches,
        num_epochs=job.epochs,
        agent_kwargs={"activation": job.activation, "hidden_layer_sizes": job.hidden},
        max_grad_norm=0.5,
        **options,
    )


def _trainer(ppo: Any, steps: int) -> tuple[Callable[[Any], Any], int]:
    """One compiled call that trains for about `steps`, and how many it really makes."""
    count = max(1, steps // ppo.iteration_size)

    def train(state: Any) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, carried: ppo.train_iteration(carried), state)

    return jax.jit(train), count * ppo.iteration_size


def _first_state(ppo: Any, seed: int) -> Any:
    """With its types made definite, since otherwise the second call would compile again."""
    state = jax.jit(ppo.init_state)(jax.random.PRNGKey(seed))
    return jax.tree.map(lambda leaf: jax.lax.convert_element_type(leaf, leaf.dtype), state)


def speed(job: Job) -> float:
    ppo = _make(job)
    fewest = _ITERATIONS_PER_GPU_CALL * ppo.iteration_size if job.device == "cuda" else 0
    train, steps = _trainer(ppo, max(_STEPS_PER_CALL, fewest))
    state = _first_state(ppo, job.seed)

    def iterate() -> int:
        nonlocal state
        state = jax.block_until_ready(train(state))
        return steps

    iterate()
    return steady_speed(iterate, job.seconds)


def solve_cartpole(job: Job) -> bool:
    """Train with the settings of rlrun's recipe until the evaluation reaches 475."""
    ppo = _make(job, learning_rate=3e-3, gamma=0.98, ent_coef=0.0, normalize_observations=True)
    train, steps = _trainer(ppo, _STEPS_PER_EVALUATION)
    evaluate = jax.jit(lambda state: ppo.eval_callback(ppo, state, state.rng)[1].mean())
    state = _first_state(ppo, job.seed)
    for _ in range(_MOST_STEPS // steps):
        state = train(state)
        if evaluate(state) >= 475:
            return True
    return False
