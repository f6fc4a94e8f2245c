"""The cart-pole of Barto, Sutton and Anderson (1983), equal to Gymnasium's CartPole-v1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rlrun.sim import Random, State, Task

from .canvas import BLUE, GREY, Canvas

TRACK_END = 2.4
FALLEN = math.radians(12)
FIELDS = ("position", "velocity", "angle", "spin")
_BOUND = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf], dtype=np.float32)


@dataclass
class CartPole(Task):
    gravity: float = 9.8
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5
    motor_strength: float = 10.0

    observation_space = Box(-_BOUND, _BOUND)
    action_space = Discrete(2)
    max_steps = 500
    dt = 0.02
    physical_parameters = ("gravity", "cart_mass", "pole_mass", "half_length", "motor_strength")

    def start(self, random: Random) -> State:
        return dict(zip(FIELDS, random.uniform(-0.05, 0.05, (4,)).unbind(1), strict=True))

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        sin, cos, spin = state["angle"].sin(), state["angle"].cos(), state["spin"]
        mass = self.cart_mass + self.pole_mass
        coupling = self.pole_mass * self.half_length / mass
        thrust = (2 * action - 1) * (self.motor_strength / mass) + coupling * spin * spin * sin
        inertia = self.half_length * 4 / 3 - coupling * cos * cos
        spin_rate = (self.gravity * sin - thrust * cos) / inertia
        rates = (state["velocity"], thrust - coupling * spin_rate * cos, spin, spin_rate)
        state = {key: state[key] + self.dt * rate for key, rate in zip(FIELDS, rates, strict=True)}
        failed = (state["position"].abs() > TRACK_END) | (state["angle"].abs() > FALLEN)
        return state, torch.ones_like(spin), failed

    def observe(self, state: State) -> Tensor:
        return torch.stack([state[key] for key in FIELDS], dim=1)

    def render(self, state: dict[str, Any]) -> np.ndarray:
        canvas, x = Canvas(width=5.4, centre=(0.0, 0.5)), state["position"]
        canvas.line([(-TRACK_END, -0.15), (TRACK_END, -0.15)], 0.03, GREY)
        canvas.line([(x - 0.25, 0), (x + 0.25, 0)], 0.26, BLUE)
        canvas.rod((x, 0.05), state["angle"], 1.0)
        return canvas.picture()
