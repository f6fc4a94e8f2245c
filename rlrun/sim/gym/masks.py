"""Finds and reads the action mask of a Gymnasium env."""

import copy
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlrun.core.masks import flat_mask
from rlrun.core.spaces import ACTION_MASK, MaskSource, Space
from rlrun.sim.gym.layers import AnyEnv

_METHOD = "action_masks"


def mask_source(env: AnyEnv, observation: Any, info: Any) -> MaskSource | None:
    if isinstance(observation, Mapping) and ACTION_MASK in observation:
        return "observation"
    if env.has_wrapper_attr(_METHOD):
        return "method"
    return "info" if isinstance(info, Mapping) and ACTION_MASK in info else None


def read_mask(actions: Space, env: AnyEnv, observation: Any, info: Any) -> np.ndarray | None:
    """None if the env gave none this time."""
    if actions.mask == "method":
        return flat_mask(env.get_wrapper_attr(_METHOD)(), actions)
    holder = observation if actions.mask == "observation" else info
    if ACTION_MASK not in holder:
        return None
    return flat_mask(holder[ACTION_MASK], actions)


def random_steps(env: AnyEnv) -> Iterator[float]:
    """Plays random actions that are allowed. Yields 0 after the reset, then each step's seconds."""
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    observation, info = env.reset(seed=0)
    yield 0.0
    while True:
        action = made_legal(actions.sample(), env, observation, info)
        start = time.perf_counter()
        observation, _, terminated, truncated, info = env.step(action)
        yield time.perf_counter() - start
        if terminated or truncated:
            observation, info = env.reset()


def made_legal(action: Any, env: AnyEnv, observation: Any, info: Any) -> Any:
    """A trial's random action, with each masked option replaced by the next one that is allowed."""
    if (source := mask_source(env, observation, info)) is None:
        return action
    try:
        space = Space.of(env.action_space, "action")
        mask = read_mask(Space(space.leaves, space.nesting, source), env, observation, info)
    except ValueError:
        return action  # it is no mask of these actions
    assert mask is not None
    allowed = map(np.flatnonzero, np.split(mask, np.cumsum(space.counts)))
    parts = space.split(action)
    for place, leaf in enumerate(space.leaves):
        if leaf.is_choice:
            indices = np.ravel(parts[place]) - np.array(leaf.low)
            legal = [_next_allowed(index, next(allowed)) for index in indices]
            parts[place] = leaf.as_sample(np.add(legal, leaf.low).reshape(leaf.shape))
    return space.join(parts)


def _next_allowed(index: float, allowed: np.ndarray) -> float:
    if not len(allowed):
        raise ValueError("the action mask allows no action")
    return allowed[allowed.searchsorted(index) % len(allowed)]
