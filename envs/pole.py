"""An inverted pendulum with a weak motor, after rsl_rl's PoleBalancing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.sim import Random, State, Task

from .canvas import GREY, Canvas

FALLEN = math.radians(15)
# The motor can hold the pole at 2.34 degrees at most, so a wider start could not be saved.
START_ANGLE = math.radians(2)
START_VELOCITY = math.radians(0.3)
MAX_ACTION = 0.2
PUSH_PROBABILITY = 0.05


@dataclass
class Pole(Task):
    pushes: bool = False
    push_factor: float = 100.0
    gravity: float = 9.8
    length: float = 2.0
    motor_strength: float = 1.0
    disturbance: float = 0.005

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-MAX_ACTION, MAX_ACTION, (1,))
    max_steps = 500
    dt = 0.1
    physical_parameters = ("gravity", "length", "motor_strength")

    def start(self, random: Random) -> State:
        return {
            "angle": random.uniform(-START_ANGLE, START_ANGLE),
            "velocity": random.uniform(-START_VELOCITY, START_VELOCITY),
        }

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, Tensor, Tensor]:
        effort = action[:, 0].clamp(-MAX_ACTION, MAX_ACTION)
        disturbance = random.normal(self.disturbance)
        if self.pushes:
            pushed = random.uniform() < PUSH_PROBABILITY
            disturbance = torch.where(pushed, disturbance * self.push_factor, disturbance)
        toppling = self.gravity / self.length * state["angle"].sin()
        acceleration = toppling + self.motor_strength * effort + disturbance
        velocity = state["velocity"] + self.dt * acceleration
        angle = state["angle"] + self.dt * velocity
        tilt = angle.abs()
        fallen = tilt > FALLEN
        reward = torch.where(fallen, -1.0, 1.0) - effort.abs() - tilt
        return {"angle": angle, "velocity": velocity}, reward, fallen

    def observe(self, state: State) -> Tensor:
        return torch.stack([state["angle"], state["velocity"]], dim=1)

    def render(self, state: dict[str, Any]) -> np.ndarray:
        canvas = Canvas(width=1.95, centre=(0.0, 0.5))
        for limit in (-FALLEN, FALLEN):
            canvas.line([(0, 0), (math.sin(limit), math.cos(limit))], 0.006, GREY)
        canvas.rod((0, 0), state["angle"], 1.0)
        return canvas.picture()
