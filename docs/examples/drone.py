"""A drone that must climb to a target height and hover there."""

from dataclasses import dataclass

import torch
from gymnasium.spaces import Box

from rlrun.sim import Task


@dataclass
class Drone(Task):
    mass: float = 1.0  # +env.kwargs.mass=1.2 sets it
    wind: float = 0.5

    observation_space = Box(-torch.inf, torch.inf, (2,))
    action_space = Box(0, 20, (1,))  # thrust in newtons
    max_steps = 200
    dt = 0.02
    physical_parameters = ("mass",)  # +randomize.mass=0.8..1.2 draws it per episode

    def start(self, random):
        error = random.uniform(-1, 1)  # every tensor has a row per env
        return {"error": error, "speed": torch.zeros_like(error)}

    def step(self, state, action, random):
        force = action[:, 0] + random.normal(self.wind)
        speed = state["speed"] + self.dt * (force / self.mass - 9.81)
        error = state["error"] + self.dt * speed
        lost = error.abs() > 3
        reward = {"height": ~lost * (1 - error.abs().tanh()), "crash": -10.0 * lost}
        return {"error": error, "speed": speed}, reward, lost

    def observe(self, state):
        return torch.stack([state["error"], state["speed"]], dim=1)

    def metrics(self, state):
        distance = state["error"].abs()
        return {"distance": distance, "success": distance < 0.1}
