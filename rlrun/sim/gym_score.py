"""Keeps an environment's own reward and episodes apart from what wrappers make of them."""

from typing import Any

import numpy as np
from gymnasium import wrappers

from rlrun.sim.gym_factory import AnyEnv, layers_of

Step = tuple[Any, Any, bool, bool, dict[str, Any]]

# What `gymnasium.make` puts around every env.
PASSIVE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


def reward_source(registered: AnyEnv) -> AnyEnv:
    """The layer whose reward is the env's own.

    Wrappers that come with the registration are part of the task. A normalizer is not: its rewards
    have another scale in every episode.
    """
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

    def __init__(self, source: AnyEnv) -> None:
        self.resets = 0  # that reached the source
        self._step_source, self._reset_source = source.step, source.reset
        vars(source).update(step=self._tap_step, reset=self._tap_reset)
        # Since the last outer step, which may be many inner ones. None if it was not a number.
        self._earned: float | None = 0.0
        self._return, self._length = 0.0, 0
        self._ended = (0, 0.0, 0)

    def follow(self, scored: AnyEnv, pays_own_reward: bool) -> None:
        """`scored` is the env with `env.wrappers`."""
        self._step_scored, self._reset_scored = scored.step, scored.reset
        self._pays_own_reward = pays_own_reward
        vars(scored).update(step=self._follow_step, reset=self._follow_reset)

    def end_episode(self) -> None:
        if self._length:
            episodes, returns, lengths = self._ended
            self._ended = (episodes + 1, returns + self._return, lengths + self._length)
            self._return, self._length = 0.0, 0

    def take_episodes(self) -> tuple[int, float, int]:
        """The number, total return and total length of those that ended since the last call."""
        ended, self._ended = self._ended, (0, 0.0, 0)
        return ended

    def _tap_step(self, action: Any) -> Step:
        earned = self._earned  # first, since an env's `step` may call itself
        result = self._step_source(action)
        try:
            self._earned = None if earned is None else earned + as_number(result[1])
        except (TypeError, ValueError):  # several objectives, of which a wrapper makes one
            self._earned = None
        return result

    def _tap_reset(self, **options: Any) -> Any:
        result = self._reset_source(**options)
        self._earned = 0.0
        self.resets += 1
        return result

    def _follow_step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self._step_scored(action)
        own = as_number(reward) if self._earned is None else self._earned
        self._earned = 0.0
        self._return += own
        self._length += 1
        if terminated or truncated:
            self.end_episode()
        return observation, own if self._pays_own_reward else reward, terminated, truncated, info

    def _follow_reset(self, **options: Any) -> Any:
        self.end_episode()
        result = self._reset_scored(**options)
        self._return, self._length = 0.0, 0  # an env's `reset` may call its own `step`
        return result
