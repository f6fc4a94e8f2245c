"""Gymnasium wrappers that delay one environment's observations or actions, for any trainer."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
import torch
from gymnasium.utils import RecordConstructorArgs

from rlrun.core.seeds import derive_seed
from rlrun.core.spaces import Space
from rlrun.latency.actions import initial_action
from rlrun.latency.buffer import DelayBuffer


class _Delay(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def _open(
        self, space: Space, min_lag: int, max_lag: int | None, hold_prob: float, update_period: int
    ) -> None:
        self._space = space
        self._generator = torch.Generator()
        self._generator.seed()
        self.buffer = DelayBuffer(
            min_lag,
            min_lag if max_lag is None else max_lag,
            hold_prob=hold_prob,
            update_period=update_period,
            generator=self._generator,
        )

    def _restart(self, seed: int | None) -> None:
        if seed is not None:
            self._generator.manual_seed(derive_seed(int(seed), type(self).__name__))
        self.buffer.reset()

    def _append(self, parts: Sequence[Any]) -> None:
        """As bytes, all the leaves go through one buffer, with one lag and their own types."""
        leaves = zip(self._space.leaves, parts, strict=True)
        data = b"".join(np.asarray(part, leaf.dtype).tobytes() for leaf, part in leaves)
        self.buffer.append(torch.frombuffer(bytearray(data), dtype=torch.uint8)[None])

    def _delayed(self, value: Any) -> Any:
        self._append(self._space.split(value))
        data, offset, parts = self.buffer.compute().numpy().tobytes(), 0, []
        for leaf in self._space.leaves:
            parts.append(np.frombuffer(data, leaf.dtype, leaf.size, offset).reshape(1, *leaf.shape))
            offset += parts[-1].nbytes
        return self._space.row_as_sample(parts, 0)


class DelayObservation(_Delay):
    """Returns observations `min_lag` to `max_lag` steps late. By default, one lag an episode."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        min_lag: int,
        max_lag: int | None = None,
        hold_prob: float = 1.0,
        update_period: int = 0,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, min_lag=min_lag, max_lag=max_lag, hold_prob=hold_prob, update_period=update_period
        )
        super().__init__(env)
        space = Space.of(env.observation_space, "observation")
        self._open(space, min_lag, max_lag, hold_prob, update_period)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._restart(seed)
        return self._delayed(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._delayed(observation), reward, terminated, truncated, info


class DelayAction(_Delay):
    """Applies actions `min_lag` to `max_lag` steps late, and `initial` until the first arrives.

    `initial` is one number, or one per value of the action. By default it is zero clipped to the
    bounds, or the first discrete action.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        min_lag: int,
        max_lag: int | None = None,
        hold_prob: float = 1.0,
        update_period: int = 0,
        initial: float | Sequence[float] | None = None,
    ) -> None:
        schedule: dict[str, Any] = {"hold_prob": hold_prob, "update_period": update_period}
        RecordConstructorArgs.__init__(
            self, min_lag=min_lag, max_lag=max_lag, initial=initial, **schedule
        )
        super().__init__(env)
        self._open(Space.of(env.action_space, "action"), min_lag, max_lag, hold_prob, update_period)
        self._initial = initial_action(self._space, initial)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._restart(seed)
        self._append(self._initial)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        return self.env.step(self._delayed(action))
