"""Swing a pendulum up and hold it there. Equal to Gymnasium's Pendulum-v1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.sim import Random, State, Task

from .angles import wrapped
from .canvas import Canvas

MAX_SPIN = 8.0
MAX_TORQUE = 2.0
_BOUND = np.array([1, 1, MAX_SPIN], dtype=np.float32)


@dataclass
class Pendulum(Task):
    gravity: float = 10.0
    mass: float = 1.0
    length: float = 1.0
    motor_strength: float = 1.0

    observation_space = Box(-_BOUND, _BOUND)
    action_space = Box(-MAX_TORQUE, MAX_TORQUE, (1,))
    max_steps = 200
    dt = 0.05
    physical_parameters = ("gravity", "mass", "length", "motor_strength")

    def start(self, random: Random) -> State:
        return {"angle": random.uniform(-math.pi, math.pi), "spin": random.uniform(-1, 1)}

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        angle, spin = state["angle"], state["spin"]
        torque = action[:, 0].clamp(-MAX_TORQUE, MAX_TORQUE)
        cost = angle * angle + 0.1 * spin * spin + 0.001 * torque * torque
        inertia = self.mass * self.length**2 / 3
        toppling = 1.5 * self.gravity / self.length * angle.sin()
        spin = spin + self.dt * (toppling + self.motor_strength / inertia * torque)
        spin = spin.clamp(-MAX_SPIN, MAX_SPIN)
        state = {"angle": wrapped(angle + self.dt * spin), "spin": spin}
        return state, -cost, torch.zeros_like(cost, dtype=torch.bool)

    def observe(self, state: State) -> Tensor:
        return torch.stack([state["angle"].cos(), state["angle"].sin(), state["spin"]], dim=1)

    def render(self, state: dict[str, Any]) -> np.ndarray:
        canvas = Canvas(width=3.6)
        canvas.rod((0, 0), -state["angle"], 1.0)
        return canvas.picture()
