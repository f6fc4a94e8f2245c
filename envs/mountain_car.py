"""Moore's mountain car. Equal to Gymnasium's MountainCar-v0 and MountainCarContinuous-v0."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from rlrun.sim import Random, State, Task

from .canvas import BLUE, INK, ORANGE, Canvas

LEFT_END, RIGHT_END = -1.2, 0.6
MAX_SPEED = 0.07


@dataclass
class _Valley(Task):
    gravity: float = 0.0025
    motor_strength: float = 0.001
    goal: float = 0.5

    observation_space = Box(
        np.array([LEFT_END, -MAX_SPEED], dtype=np.float32),
        np.array([RIGHT_END, MAX_SPEED], dtype=np.float32),
    )
    physical_parameters = ("gravity", "motor_strength")

    def start(self, random: Random) -> State:
        position = random.uniform(-0.6, -0.4)
        return {"position": position, "velocity": torch.zeros_like(position)}

    def _drive(self, state: State, throttle: Tensor) -> tuple[State, Tensor]:
        """The next state, and whether the car has arrived."""
        slope = (3 * state["position"]).cos()
        velocity = state["velocity"] + self.motor_strength * throttle - self.gravity * slope
        velocity = velocity.clamp(-MAX_SPEED, MAX_SPEED)
        position = (state["position"] + velocity).clamp(LEFT_END, RIGHT_END)
        velocity = torch.where(position <= LEFT_END, velocity.clamp(min=0), velocity)
        arrived = (position >= self.goal) & (velocity >= 0)
        return {"position": position, "velocity": velocity}, arrived

    def observe(self, state: State) -> Tensor:
        return torch.stack([state["position"], state["velocity"]], dim=1)

    def render(self, state: dict[str, Any]) -> np.ndarray:
        canvas = Canvas(width=2.0, centre=(-0.3, 0.08))
        canvas.line([_above_road(x, 0) for x in np.linspace(LEFT_END, RIGHT_END)], 0.012, INK)
        canvas.line([_above_road(self.goal, 0), _above_road(self.goal, 0.18)], 0.015, ORANGE)
        canvas.disc(_above_road(state["position"], 0.06), 0.045, BLUE)
        return canvas.picture()


def _above_road(x: float, height: float) -> tuple[float, float]:
    return x, 0.45 * math.sin(3 * x) + height


@dataclass
class MountainCar(_Valley):
    action_space = Discrete(3)
    max_steps = 200

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        state, arrived = self._drive(state, action - 1)
        return state, torch.full_like(state["position"], -1.0), arrived


@dataclass
class MountainCarContinuous(_Valley):
    motor_strength: float = 0.0015
    goal: float = 0.45

    action_space = Box(-1, 1, (1,))
    max_steps = 999

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        throttle = action[:, 0]
        state, arrived = self._drive(state, throttle.clamp(-1, 1))
        return state, 100.0 * arrived - 0.1 * throttle * throttle, arrived
