"""Learns a Gymnasium environment's spaces, mask, control period and time limit."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import gymnasium

from rlrun.config.env import GymConfig
from rlrun.core.observations import ObservationLayout
from rlrun.core.spaces import Leaf, Space
from rlrun.errors import UsageError
from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.contract import Spec
from rlrun.sim.gym.layers import AnyEnv, layers_of
from rlrun.sim.gym.masks import mask_source, random_steps, read_mask
from rlrun.sim.gym.physics import physical_parameters


def describe_env(env: AnyEnv, config: GymConfig, is_wrapped: bool, is_live: bool) -> Spec:
    """It uses the env up."""
    observations, for_critic = observation_spaces(env, config)
    actions = Space.of(env.action_space, "action")
    return Spec(
        observations,
        _with_mask(actions, env) if config.action_mask and actions.counts else actions,
        dt=config.dt or _control_period(env, is_wrapped),
        max_steps=_time_limit(env),
        frames_per_second=env.metadata.get("render_fps"),
        critic_width=ObservationLayout(Space(for_critic, None)).width,
        critic_parts=for_critic,
        parameters=physical_parameters(env, may_step=not is_live),
    )


def observation_spaces(env: AnyEnv, config: GymConfig) -> tuple[Space, tuple[Leaf, ...]]:
    """What the policy sees, and the leaves that only the critic does."""
    space, small_images = env.observation_space, config.small_images is True
    known = _key_names(space)
    for key in ("critic_obs", "ignored_obs"):
        for name in sorted({*getattr(config, key)} - {*known}):
            keys = f"whose keys are: {', '.join(known)}" if known else "which is no Dict"
            raise UsageError(f"env.{key} names {name}, which is not in the observation, {keys}.")
    usable = Space.of(space, "observation", config.ignored_obs, small_images)
    seen = Space.of(space, "observation", config.ignored_obs + config.critic_obs, small_images)
    paths = {leaf.path for leaf in seen.leaves}
    for_critic = tuple(leaf for leaf in usable.leaves if leaf.path not in paths)
    for leaf in for_critic:
        if leaf.kind == "image":
            raise UsageError(
                f"env.critic_obs holds the image {leaf.name}, but the critic takes only numbers "
                "of its own. Flatten it in a wrapper, or move it to env.ignored_obs."
            )
    return seen, for_critic


def _key_names(space: Any, prefix: str = "") -> list[str]:
    parts = space.items() if isinstance(space, Mapping) else ()
    return [
        name
        for key, part in parts
        for name in (f"{prefix}{key}", *_key_names(part, f"{prefix}{key}."))
    ]


def _with_mask(actions: Space, env: AnyEnv) -> Space:
    try:
        observation, info = env.reset(seed=0)
        if not mask_source(env, observation, info):
            env.action_space.seed(0)
            observation, *_, info = env.step(env.action_space.sample())
    except FAILURES as error:  # the run itself will meet the fault, and report it in full
        pass_on_stop(error)
        return actions
    actions = dataclasses.replace(actions, mask=mask_source(env, observation, info))
    try:
        if actions.mask:
            read_mask(actions, env, observation, info)
    except ValueError as error:
        raise UsageError(
            f"In the env's {actions.mask}, {error}. env.action_mask=false trains without it."
        ) from None
    return actions


def stated_period(env: AnyEnv) -> float | None:
    dt = env.get_wrapper_attr("dt") if env.has_wrapper_attr("dt") else None
    # Through its digits, or a float32 0.02 would make 40 ms a little more than two steps.
    return float(str(dt)) if isinstance(dt, numbers.Real) and float(dt) > 0 else None


def _control_period(env: AnyEnv, is_wrapped: bool) -> float | None:
    """A wrapper's own `dt`, or else the env's times the steps that one action is repeated for."""
    period, inner = stated_period(env), env.unwrapped
    if not (period and is_wrapped) or period != stated_period(inner):
        return period
    next(steps := random_steps(env))
    step, calls = inner.step, []

    def counted_step(action: Any) -> Any:
        calls.append(action)
        return step(action)

    vars(inner)["step"] = counted_step  # until the env is closed
    next(steps)
    return period * len(calls) or None


def _time_limit(env: AnyEnv) -> int | None:
    """The outermost limit. A wrapper around it that repeats actions only shortens episodes."""
    for layer in reversed(layers_of(env)):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            return int(layer._max_episode_steps)
    return None
