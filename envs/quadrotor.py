"""A Crazyflie-sized quadrotor that is thrown into the air, and must come to hold a position."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.sim import Random, State, Task, rotations

from .canvas import BLUE, GREY, INK, Canvas

GRAVITY = 9.81
# In kg m^2 and metres.
NOMINAL_INERTIA = (1.66e-5, 1.66e-5, 2.93e-5)
LEVER = 0.046 / math.sqrt(2)  # of each rotor, about the x and y axes
DRAG_TORQUE_PER_THRUST = 0.006
# Front left, front right, rear right, rear left: each one's sign in the torque about x, y and z.
ROTORS = ((1, -1, 1), (-1, -1, -1), (-1, 1, 1), (1, 1, -1))
LOST = 3.0  # metres from the target
ON_TARGET = 0.1


@dataclass
class Quadrotor(Task):
    """An action is each rotor's speed, from 0 to 1. Its thrust is the square of that."""

    mass: float = 0.027
    inertia: float = 1.0  # times the nominal
    motor_strength: float = 0.15  # one rotor's largest thrust, in newtons
    motor_lag: float = 0.05  # the time constant of a rotor's speed, in seconds
    throw_speed: float = 1.0  # the largest along each axis, in m/s
    throw_tilt: float = 1.0  # the largest about x and about y, in radians
    throw_spin: float = 3.0  # the largest about each axis, in rad/s

    # In the body's frame: the way to the target, the velocity, down, and the gyro.
    observation_space = Box(-np.inf, np.inf, (12,))
    action_space = Box(0, 1, (4,))
    max_steps = 250
    dt = 0.02
    physical_parameters = ("mass", "inertia", "motor_strength", "motor_lag")

    def __post_init__(self) -> None:
        self.levers = torch.tensor(ROTORS) * torch.tensor([LEVER, LEVER, DRAG_TORQUE_PER_THRUST])
        self.nominal_inertia = torch.tensor(NOMINAL_INERTIA)
        self.up = torch.tensor([0.0, 0, 1])

    def start(self, random: Random) -> State:
        tilt = _column(self.throw_tilt) * random.uniform(-1, 1, (3,)) * (1 - self.up)
        heading = random.uniform(-math.pi, math.pi, (1,)) * self.up
        return {
            "position": random.uniform(-0.5, 0.5, (3,)),
            "velocity": _column(self.throw_speed) * random.uniform(-1, 1, (3,)),
            "attitude": rotations.multiply(*map(rotations.from_rotation_vector, (heading, tilt))),
            "spin": _column(self.throw_spin) * random.uniform(-1, 1, (3,)),
            "rotors": random.uniform(0.3, 0.7, (1,)).expand(-1, 4),
        }

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, State, Tensor]:
        remaining = math.e ** (-self.dt / _column(self.motor_lag))
        rotors = action + remaining * (state["rotors"] - action)
        thrusts = _column(self.motor_strength) * ((rotors + state["rotors"]) / 2).square()

        inertia, spin = _column(self.inertia) * self.nominal_inertia, state["spin"]
        torque = (thrusts[:, :, None] * self.levers).sum(1) - torch.linalg.cross(
            spin, inertia * spin
        )
        new_spin = spin + self.dt * torque / inertia
        turn = rotations.from_rotation_vector(self.dt * (spin + new_spin) / 2)
        attitude = rotations.multiply(state["attitude"], turn)
        attitude = attitude * attitude.square().sum(1, keepdim=True).rsqrt()

        axis = (
            rotations.to_world(attitude, self.up) + rotations.to_world(state["attitude"], self.up)
        ) / 2
        lift = axis * thrusts.sum(1, keepdim=True) / _column(self.mass)
        velocity = state["velocity"] + self.dt * (lift - GRAVITY * self.up)
        position = state["position"] + self.dt * (state["velocity"] + velocity) / 2

        distance = _length(position)
        reward = {
            "position": 1 - distance / LOST + 0.5 * (-distance / 0.15).exp(),
            "upright": 0.2 * axis[:, 2],
            "calm": 0.3 * (-_length(new_spin) / 3).exp(),
            "smoothness": -0.2 * (action - state["rotors"]).square().sum(1),
        }
        after = {"position": position, "velocity": velocity, "attitude": attitude}
        is_lost = (distance > LOST) | (_length(new_spin) > 35)  # the range of its gyro
        return after | {"spin": new_spin, "rotors": rotors}, reward, is_lost

    def observe(self, state: State) -> Tensor:
        attitude = state["attitude"]
        way, velocity = (
            rotations.to_body(attitude, x) for x in (-state["position"], state["velocity"])
        )
        return torch.cat(
            [way, velocity, rotations.gravity_direction(attitude), state["spin"]], dim=1
        )

    def observe_for_critic(self, state: State) -> Tensor:
        return state["rotors"]

    def metrics(self, state: State) -> State:
        distance = _length(state["position"])
        return {"distance": distance, "success": distance < ON_TARGET}

    def render(self, state: dict[str, Any]) -> np.ndarray:
        """From the side, with the quadrotor drawn three times its size."""
        canvas = Canvas(width=4.0)
        canvas.disc((0, 0), ON_TARGET, GREY)
        centre = torch.tensor(state["position"])
        arms = torch.tensor([(-pitch, roll, 0.0) for roll, pitch, _ in ROTORS]) * 3 * LEVER
        for x, _, z in (
            centre + rotations.to_world(torch.tensor(state["attitude"]), arms)
        ).tolist():
            canvas.line([(state["position"][0], state["position"][2]), (x, z)], 0.015, INK)
            canvas.disc((x, z), 0.03, BLUE)
        return canvas.picture()


def _column(setting: Any) -> Any:
    """A setting that is drawn has a value for each env, which must meet that env's vectors."""
    return setting[..., None] if isinstance(setting, Tensor) else setting


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1).sqrt()
