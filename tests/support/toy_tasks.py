"""Batched tasks that each isolate one behaviour."""

import random as python_random
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete

from rlrun.sim import Task


@dataclass
class Clock(Task):
    """Observes the step count, in `width` columns. Pays `pay`, and ends as it is told to."""

    max_steps: int | None = 5
    ends_at: int = -1
    pay: float = 1.0
    visible: float = 1.0
    width: int = 1
    dt: float | None = None

    action_space = Box(-1, 1, (1,))

    def __post_init__(self):
        self.observation_space = Box(-np.inf, np.inf, (self.width,))

    def start(self, random):
        return {"t": 0 * random.uniform()}

    def step(self, state, action, random):
        t = state["t"] + 1
        return {"t": t}, torch.full_like(t, self.pay), t == self.ends_at

    def observe(self, state):
        return self.visible * state["t"][:, None].expand(-1, self.width)


class Literal(Clock):
    """Pays 3, from a tensor that it makes anew in every step."""

    def step(self, state, action, random):
        state, reward, ended = super().step(state, action, random)
        return state, reward * torch.tensor([1.0, 2.0], device=reward.device).sum(), ended


class RaggedClock(Clock):
    """Env i starts at 100 i, and only env 0 ever ends, after 3 steps."""

    def start(self, random):
        draws = random.uniform()
        return {"t": 100.0 * torch.arange(len(draws), device=draws.device)}

    def step(self, state, action, random):
        t = state["t"] + 1
        return {"t": t}, t, t == 3


class Echo(Task):
    """Observes the action that arrived last."""

    observation_space = Box(-np.inf, np.inf, (1,))
    dt = 0.02

    def __init__(self, low=-100.0, high=100.0, discrete=False, max_steps=None):
        self.action_space = Discrete(9, start=-1) if discrete else Box(low, high, (1,))
        self.max_steps = max_steps

    def start(self, random):
        return {"last": 0 * random.uniform()}

    def step(self, state, action, random):
        last = action.flatten().float()
        return {"last": last}, last, torch.zeros_like(last, dtype=torch.bool)

    def observe(self, state):
        return state["last"][:, None]


class Bandit(Task):
    """One step. The right action is the sign that is observed."""

    observation_space = Box(-1, 1, (1,))

    def __init__(self, discrete=True):
        self.action_space = Discrete(2) if discrete else Box(-1, 1, (1,))

    def start(self, random):
        return {"sign": random.uniform(-1, 1).sign()}

    def step(self, state, action, random):
        answer = action[:, 0] if action.is_floating_point() else 2.0 * action - 1
        return state, answer * state["sign"], torch.ones_like(answer, dtype=torch.bool)

    def observe(self, state):
        return state["sign"][:, None]


class Recall(Task):
    """A sign is shown at the first step only, and the answer counts at the sixth."""

    observation_space = Box(-1, 1, (2,))
    action_space = Discrete(2)

    def start(self, random):
        sign = random.uniform(-1, 1).sign()
        return {"sign": sign, "t": torch.zeros_like(sign)}

    def step(self, state, action, random):
        asked = state["t"] == 5
        return state | {"t": state["t"] + 1}, asked * (2 * action - 1) * state["sign"], asked

    def observe(self, state):
        return torch.stack([state["sign"] * (state["t"] == 0), 1.0 * (state["t"] == 5)], 1)


class Sensors(Clock):
    """The step count through a Dict of sensors, with a secret for the critic."""

    def __post_init__(self):
        self.observation_space = Dict(
            imu=Box(-np.inf, np.inf, (2,)), mode=Discrete(50), camera=Box(0, 255, (8, 8), np.uint8)
        )

    def observe(self, state):
        t = state["t"]
        camera = t.to(torch.uint8)[:, None, None].expand(-1, 8, 8)
        return {"imu": torch.stack([t, -t], 1), "mode": t.long(), "camera": camera}

    def observe_for_critic(self, state):
        return 7 * state["t"][:, None]


@dataclass
class Breaks(Clock):
    """Env 3 returns a non-finite `field` at step `at` of an episode."""

    field: str = "observation"
    at: int = 100
    max_steps: int | None = 200

    def _spoil(self, values, t):
        is_env_3 = torch.arange(len(t), device=t.device) == 3
        return torch.where(is_env_3 & (t == self.at), torch.nan, values)

    def step(self, state, action, random):
        state, reward, ended = super().step(state, action, random)
        return state, self._spoil(reward, state["t"]) if self.field == "reward" else reward, ended

    def observe(self, state):
        t = state["t"]
        return (self._spoil(t, t) if self.field == "observation" else t)[:, None]


@dataclass
class Misbehaves(Clock):
    sin: str = ""
    calls: int = 0

    def step(self, state, action, random):
        state, reward, ended = super().step(state, action, random)
        self.calls += self.sin == "counter"
        sins = {
            "branch": lambda: reward if reward.sum() > 0 else -reward,
            "mask": lambda: reward + reward[reward > 0].sum(),
            "numpy": lambda: torch.from_numpy(reward.numpy() * 2),
            "torch_random": lambda: torch.rand_like(reward),
            "python_random": lambda: reward * python_random.random(),
            "counter": lambda: reward * self.calls,
            "column": lambda: reward[:, None],
        }
        return state, sins[self.sin](), ended
