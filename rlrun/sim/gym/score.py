"""Keeps an environment's own reward and episodes apart from what wrappers make of them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import wrappers

from rlrun.core.reports import OWN_LENGTH, OWN_RETURN
from rlrun.sim.gym.info import InfoTally
from rlrun.sim.gym.layers import AnyEnv, layers_of
from rlrun.sim.gym.live import Lease

Step = tuple[Any, Any, bool, bool, dict[str, Any]]

# What `gymnasium.make` puts around every env, and what stands for it if it is a live one.
PASSIVE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, Lease)


def reward_source(registered: AnyEnv) -> AnyEnv:
    """The layer whose reward is the env's own.

    Wrappers that come with the registration are part of the task. A normalizer is not: its rewards
    have another scale in every episode.
    """
    if isinstance(registered, Lease):
        return registered  # the layers beneath it are shared
    source, *others = layers_of(registered)
    for layer in others:
        if isinstance(layer, wrappers.NormalizeReward):
            break
        if not isinstance(layer, PASSIVE):
            source = layer
    return source


def as_number(reward: Any) -> float:
    return reward.item() if isinstance(reward, np.ndarray) else float(reward)


class Scorekeeper:
    """Listens to the rewards beneath `env.wrappers`, and to the episodes above them.

    It replaces methods and adds no layer, so each wrapper still finds the env that it expects.
    """

    def __init__(self, source: AnyEnv, tally: InfoTally) -> None:
        self._tally = tally
        self.resets = 0  # that reached the source
        self._tap(source)
        # Since the last outer step, which may be many inner ones. None if it was not a number.
        self._earned: float | None = 0.0
        self._return, self._length = 0.0, 0

    def follow(self, scored: AnyEnv, pays_own_reward: bool) -> None:
        """`scored` is the env with `env.wrappers`."""
        self._scored, self._bare = scored, scored.unwrapped
        self._step_scored, self._reset_scored = scored.step, scored.reset
        self._pays_own_reward = pays_own_reward
        vars(scored).update(step=self._follow_step, reset=self._follow_reset)

    def end_episode(self) -> None:
        if self._length:
            self._tally.add_episode({OWN_RETURN: self._return, OWN_LENGTH: self._length})
            self._return, self._length = 0.0, 0

    def _tap(self, source: AnyEnv) -> None:
        if getattr(source.step, "func", None) != self._tap_step:
            vars(source).update(
                step=functools.partial(self._tap_step, source.step),
                reset=functools.partial(self._tap_reset, source.reset),
            )

    # An env's `step` and `reset` may call themselves and each other, with any arguments. So each
    # of these reads `_earned` first, and what such inner calls add to it does not count.

    def _tap_step(self, step: Callable[..., Step], /, *arguments: Any, **options: Any) -> Step:
        earned = self._earned
        result = step(*arguments, **options)
        try:
            self._earned = None if earned is None else earned + as_number(result[1])
        except (TypeError, ValueError):  # several objectives, of which a wrapper makes one
            self._earned = None
        return result

    def _tap_reset(self, reset: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        earned = self._earned
        result = reset(*arguments, **options)
        self._earned = earned
        self.resets += 1
        return result

    def _follow_step(self, *arguments: Any, **options: Any) -> Step:
        observation, reward, terminated, truncated, info = self._step_scored(*arguments, **options)
        # A source that was never reset is one that a wrapper has put aside for another env.
        own = self._earned if self.resets and self._earned is not None else as_number(reward)
        self._earned = 0.0
        self._return += own
        self._length += 1
        if terminated or truncated:
            self.end_episode()
        return observation, own if self._pays_own_reward else reward, terminated, truncated, info

    def _follow_reset(self, *arguments: Any, **options: Any) -> Any:
        self.end_episode()
        result = self._reset_scored(*arguments, **options)
        # Steps within a reset, such as a warm-up, are not the policy's.
        self._earned, self._return, self._length = 0.0, 0.0, 0
        if (bare := self._scored.unwrapped) is not self._bare:  # a wrapper has swapped its env
            self._bare = bare
            self._tap(bare)
            self.resets += 1
        return result
