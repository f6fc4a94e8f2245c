"""Environments that cost next to nothing, so that the trainer's handling of their spaces shows."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

_SPACES: dict[str, Any] = {
    "Wide": Box(-1, 1, (200,)),
    "Dict": Dict(joints=Box(-1, 1, (24,)), imu=Box(-1, 1, (6,)), goal=Box(-1, 1, (3,))),
    "Image": Box(0, 255, (64, 64, 3), np.uint8),
    "Slow": Box(-1, 1, (4,)),
}


class Replay(gymnasium.Env[Any, Any]):
    """Shows a few fixed observations in turn, after `seconds` of busy work."""

    def __init__(self, name: str, seconds: float) -> None:
        self.observation_space, self.action_space = _SPACES[name], Box(-1, 1, (4,))
        self.observation_space.seed(0)
        self._observations = [self.observation_space.sample() for _ in range(8)]
        self._seconds, self._steps = seconds, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._observations[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._seconds:
            until = time.thread_time() + self._seconds
            while time.thread_time() < until:
                pass
        self._steps += 1
        return self._observations[self._steps % 8], float(action[0]), False, False, {}


for _name in _SPACES:
    _kwargs = {"name": _name, "seconds": 1e-3 if _name == "Slow" else 0.0}
    gymnasium.register(
        f"{_name}-v0", "scripts.peers.envs:Replay", max_episode_steps=100, kwargs=_kwargs
    )
