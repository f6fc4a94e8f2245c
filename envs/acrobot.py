"""Sutton's acrobot, two links with a motor at the elbow. Equal to Gymnasium's Acrobot-v1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rlrun.sim import Random, State, Task

from .angles import wrapped
from .canvas import BLUE, GREY, Canvas

FIELDS = ("shoulder", "elbow", "shoulder_spin", "elbow_spin")
MAX_SHOULDER_SPIN = 4 * math.pi
MAX_ELBOW_SPIN = 9 * math.pi
GOAL_HEIGHT = 1.0
_BOUND = np.array([1, 1, 1, 1, MAX_SHOULDER_SPIN, MAX_ELBOW_SPIN], dtype=np.float32)


@dataclass
class Acrobot(Task):
    """Both links are 1 m long, with their mass at the middle and an inertia of 1 about it."""

    gravity: float = 9.8
    upper_mass: float = 1.0
    lower_mass: float = 1.0
    motor_strength: float = 1.0

    observation_space = Box(-_BOUND, _BOUND)
    action_space = Discrete(3)
    max_steps = 500
    dt = 0.2
    physical_parameters = ("gravity", "upper_mass", "lower_mass", "motor_strength")

    def start(self, random: Random) -> State:
        return dict(zip(FIELDS, random.uniform(-0.1, 0.1, (4,)).unbind(1), strict=True))

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        torque = (action - 1) * self.motor_strength
        now = torch.stack([state[key] for key in FIELDS])
        # One step of the classical Runge-Kutta method.
        k1 = self._rates(now, torque)
        k2 = self._rates(now + self.dt / 2 * k1, torque)
        k3 = self._rates(now + self.dt / 2 * k2, torque)
        k4 = self._rates(now + self.dt * k3, torque)
        shoulder, elbow, shoulder_spin, elbow_spin = now + self.dt / 6 * (k1 + 2 * (k2 + k3) + k4)
        state = {
            "shoulder": wrapped(shoulder),
            "elbow": wrapped(elbow),
            "shoulder_spin": shoulder_spin.clamp(-MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN),
            "elbow_spin": elbow_spin.clamp(-MAX_ELBOW_SPIN, MAX_ELBOW_SPIN),
        }
        reached = -shoulder.cos() - (shoulder + elbow).cos() > GOAL_HEIGHT
        return state, reached.float() - 1, reached

    def _rates(self, state: Tensor, torque: Tensor) -> Tensor:
        """Solves M(q) q'' = torques for the two joints. The state is [4, envs]."""
        shoulder, elbow, shoulder_spin, elbow_spin = state
        lever = self.lower_mass / 2
        bend_cos, bend_sin = lever * elbow.cos(), lever * elbow.sin()
        elbow_inertia = self.lower_mass / 4 + 1
        shared_inertia = elbow_inertia + bend_cos
        shoulder_inertia = self.upper_mass / 4 + 1 + self.lower_mass + elbow_inertia + 2 * bend_cos
        lower_weight = self.gravity * lever * (shoulder + elbow).sin()
        upper_weight = self.gravity * (self.upper_mass / 2 + self.lower_mass) * shoulder.sin()
        coriolis = bend_sin * elbow_spin * (elbow_spin + 2 * shoulder_spin)
        on_shoulder = coriolis - upper_weight - lower_weight
        on_elbow = torque - bend_sin * shoulder_spin * shoulder_spin - lower_weight
        determinant = shoulder_inertia * elbow_inertia - shared_inertia * shared_inertia
        shoulder_rate = (elbow_inertia * on_shoulder - shared_inertia * on_elbow) / determinant
        elbow_rate = (shoulder_inertia * on_elbow - shared_inertia * on_shoulder) / determinant
        return torch.stack([shoulder_spin, elbow_spin, shoulder_rate, elbow_rate])

    def observe(self, state: State) -> Tensor:
        shoulder, elbow, *spins = (state[key] for key in FIELDS)
        return torch.stack([shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), *spins], 1)

    def render(self, state: dict[str, Any]) -> np.ndarray:
        canvas = Canvas(width=6.6)
        canvas.line([(-3, GOAL_HEIGHT), (3, GOAL_HEIGHT)], 0.03, GREY)
        elbow = canvas.rod((0, 0), math.pi - state["shoulder"], 1.0, BLUE)
        canvas.rod(elbow, math.pi - state["shoulder"] - state["elbow"], 1.0)
        return canvas.picture()
