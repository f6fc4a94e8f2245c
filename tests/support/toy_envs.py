"""Gymnasium environments that each isolate one behaviour. Importing this registers them."""

import os
import signal
import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

SPACES = {
    "box": Box(2, 5, (2,)),
    "scalar": Box(-1, 1, ()),
    "matrix64": Box(0.1, 0.3, (2, 3), np.float64),
    "pinned": Box(0.1, 0.1, (1,), np.float64),
    "half_open": Box(np.float32([0, -np.inf]), np.float32([np.inf, np.inf])),
    "integers": Box(-3, 4, (3,), np.int16),
    "bools": Box(0, 1, (2,), bool),
    "offset": Discrete(3, start=-1),
    "multi": MultiDiscrete([[2, 5], [3, 1]], start=[[1, -2], [0, 7]]),
    "binary": MultiBinary([2, 2]),
    "nested": Dict(
        arm=Tuple([Box(-2, 2, (2,)), Discrete(4, start=2)]),
        grip=MultiBinary(2),
        deep=Dict(level=Box(0, 1, (1,), np.float16)),
    ),
    "image": Box(0, 255, (12, 10, 3), np.uint8),
    "stacked": Box(0, 255, (2, 9, 9, 3), np.uint8),
    "float_image": Box(0, 1, (2, 16, 16)),
    "mixed": Dict(camera=Box(0, 255, (8, 8), np.uint8), joints=Box(-1, 1, (3,)), mode=Discrete(2)),
    "text": Dict(order=Text(5)),
}


class Spaces(gymnasium.Env):
    """Observes samples of one space, and insists on members of another."""

    def __init__(self, observations="box", actions="box"):
        self.observation_space, self.action_space = SPACES[observations], SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(gymnasium.spaces.flatten(self.action_space, action)[0])
        return self._sample(), reward, bool(self.np_random.random() < 0.1), False, {}

    def _sample(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Counter(gymnasium.Env):
    """Observes [step, a number drawn at the reset], in one array that it reuses."""

    observation_space = Box(-1e6, 1e6, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, length=None, fault=None, at=3, seconds=0.0, unseeded=False):
        self.length, self.fault, self.at = length, fault, at
        self.seconds, self.unseeded = seconds, unseeded
        self.buffer = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[:] = 0, (np.random.default_rng() if self.unseeded else self.np_random).random()
        return self.buffer, {}

    def step(self, action):
        assert np.isfinite(action).all()
        self.buffer[0] += 1
        reward = np.array([action[0] * self.buffer[1]])
        action[:] = 99  # an env may do as it likes with the action
        time.sleep(self.seconds)
        if self.fault and self.buffer[0] == self.at:
            return self._fail()
        return self.buffer, reward, np.bool_(self.buffer[0] == self.length), False, {}

    def _fail(self):
        match self.fault:
            case "raise":
                raise KeyError("gearbox")
            case "exit":
                os._exit(7)
            case "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "hang":
                print("hanging", flush=True)
                time.sleep(600)
        observations = {"blank": [1, np.nan], "shape": [1], "outside": [2e6, 0]}
        return np.float32(observations[self.fault]), 0.0, False, False, {}


class Dot(gymnasium.Env):
    """One step: say in which quarter of a noisy picture the bright dot is."""

    observation_space = Box(0, 255, (16, 16, 3), np.uint8)
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(8, size=2)
        self.answer = 2 * (row // 4) + column // 4
        self.picture = self.np_random.integers(60, size=(16, 16, 3), dtype=np.uint8)
        self.picture[2 * row : 2 * row + 2, 2 * column : 2 * column + 2] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.answer), True, False, {}


for env in (Spaces, Counter, Dot):
    gymnasium.register(f"{env.__name__}-v0", entry_point=f"toy_envs:{env.__name__}")
