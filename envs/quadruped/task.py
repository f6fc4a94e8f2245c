"""Trot at a commanded velocity, with only what a real robot can sense."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict
from torch import Tensor

from rlrun.sim import MujocoTask, Random, State, rotations

_WIDTHS = {"clock": 2, "command": 3, "gravity": 3, "gyro": 3, "joint_pos": 12, "joint_vel": 12}
_NUMBERS = (
    "kp",
    "kv",
    "forward_speed",
    "sideways_speed",
    "turn_rate",
    "gait_frequency",
    "foot_lift",
)
_SECONDS_PER_COMMAND = 5.0
_SHARE_OF_STANDING = 0.1


@dataclass
class Quadruped(MujocoTask):
    """An action is each joint's target, in radians from the standing pose."""

    model: str = "robot.xml"
    standing: str | None = None  # the keyframe, where its name does not say so
    kp: float | None = None  # by default a servo's own, and for a motor by the robot's size
    kv: float | None = None
    forward_speed: float = 1.0  # the largest commands, in m/s and rad/s
    sideways_speed: float = 0.5
    turn_rate: float = 1.0
    gait_frequency: float = 2.5
    foot_lift: float = 0.22  # as a share of the trunk's height

    substeps, max_steps = 4, 500
    observation_space = Dict({name: Box(-np.inf, np.inf, (n,)) for name, n in _WIDTHS.items()})
    action_space = Box(-0.7, 0.7, (12,))

    def make_model(self) -> Any:
        from .anatomy import fit_out

        spec = super().make_model()
        self.anatomy = fit_out(spec, self.standing, self.kp, self.kv)
        return spec

    def __post_init__(self) -> None:
        for name in _NUMBERS:
            value = getattr(self, name)
            is_valid = isinstance(value, int | float) and (
                value > 0 if name == "kp" else value >= 0
            )
            if not is_valid and not (value is None and name in ("kp", "kv")):
                raise ValueError(f"{name} must be a positive number.")
        model, body = self.mj_model, self.anatomy
        self.stance = torch.tensor(body.stance, dtype=torch.float32)
        self.angles = torch.tensor(body.stance[model.jnt_qposadr[body.joints]], dtype=torch.float32)
        self.foot_levels = torch.tensor(body.foot_levels, dtype=torch.float32)
        self.to_actuators = torch.tensor(body.actuators).argsort()
        self.joint_columns = torch.tensor(self.columns("qpos", *body.joints))
        self.base_column = self.columns("qpos", body.base)[0]
        self.trot = torch.tensor([1.0, -1, -1, 1])  # diagonal legs swing together
        self.pose_weights = torch.tensor([0.6, 0.05, 0.05] * 4)

    def start(self, random: Random) -> State:
        """Dropped from a little height, with its joints a little off."""
        offsets = random.uniform(-0.1, 0.1, (12,))
        qpos = self.stance.repeat(len(offsets), 1).index_add(1, self.joint_columns, offsets)
        qpos[:, self.base_column + 2] += random.uniform(0.03, 0.1) * self.anatomy.height
        return {
            "qpos": qpos,
            "command": self.draw_command(random),
            "phase": random.uniform(0, math.tau),
            "action": torch.zeros_like(offsets),
        }

    def draw_command(self, random: Random) -> Tensor:
        limits = (self.forward_speed, self.sideways_speed, self.turn_rate)
        command = torch.stack([random.uniform(-limit, limit) for limit in limits], dim=1)
        return command * (random.uniform(shape=(1,)) > _SHARE_OF_STANDING)

    def control(self, state: State, action: Tensor, random: Random) -> State:
        return {"ctrl": (self.angles + action).index_select(1, self.to_actuators)}

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, State, Tensor]:
        phase = (state["phase"] + math.tau * self.gait_frequency * self.dt) % math.tau
        seen, velocity, command = self.observe(state), self.velocity(state), state["command"]
        gravity, gyro = seen["gravity"], seen["gyro"]
        sag, feet = self.sag(state), self.foot_heights(state)

        swing = (self.trot * _clock(phase, command)[:, :1]).clamp(min=0)
        foot_speeds = self.sensor(state, "*_velocity").view(-1, 4, 3)[:, :, :2].square().sum(2)
        speed_error = (velocity[:, :2] - command[:, :2]).square().sum(1)
        reward = {
            "speed": 3 * (1 - speed_error.sqrt()) + 0.5 * (-speed_error / 0.04).exp(),
            "turn": 0.7 * (-(gyro[:, 2] - command[:, 2]).square() / 0.2).exp(),
            "gait": 1 - 4 * (feet - self.foot_lift * swing).abs().sum(1),
            "upright": 0.5 - 4 * gravity[:, :2].square().sum(1),
            "height": -4 * (sag - 0.07).square(),
            "pose": -(self.pose_weights * seen["joint_pos"].square()).sum(1),
            "bounce": -velocity[:, 2].square() - 0.03 * gyro[:, :2].square().sum(1),
            "slip": -0.1 * (foot_speeds * (feet < 0.02)).sum(1),
            "smoothness": -0.2 * (action - state["action"]).square().sum(1),
        }
        has_fallen = (gravity[:, 2] > -0.6) | (sag > 0.5)

        changes = random.uniform(shape=(1,)) < self.dt / _SECONDS_PER_COMMAND
        command = torch.where(changes, self.draw_command(random), command)
        return state | {"command": command, "phase": phase, "action": action}, reward, has_fallen

    def observe(self, state: State) -> State:
        base, joints = self.anatomy.base, self.anatomy.joints
        return {
            "clock": _clock(state["phase"], state["command"]),
            "command": state["command"],
            "gravity": rotations.gravity_direction(self.read(state, "qpos", base)[:, 3:]),
            "gyro": self.read(state, "qvel", base)[:, 3:],  # which MuJoCo keeps in the body's frame
            "joint_pos": self.read(state, "qpos", *joints) - self.angles,
            "joint_vel": self.read(state, "qvel", *joints),
        }

    def observe_for_critic(self, state: State) -> Tensor:
        seen, heights = self.observe(state), [self.sag(state)[:, None], self.foot_heights(state)]
        return torch.cat([self.velocity(state), seen["gravity"], seen["gyro"], *heights], dim=1)

    def metrics(self, state: State) -> State:
        command, turn_rate = state["command"], self.observe(state)["gyro"][:, 2]
        return {
            "speed_error": (self.velocity(state)[:, :2] - command[:, :2]).square().sum(1).sqrt(),
            "turn_error": (turn_rate - command[:, 2]).abs(),
        }

    def mirror_image(self, observation: State, action: Tensor) -> tuple[State, Tensor] | None:
        if self.anatomy.mirror_signs is None:
            return None
        signs = action.new_tensor(self.anatomy.mirror_signs)

        def swapped(joints: Tensor) -> Tensor:
            return signs * joints.view(-1, 2, 2, 3).flip(2).flatten(1)

        flips = {
            "clock": [-1, -1],
            "command": [1, -1, -1],
            "gravity": [1, -1, 1],
            "gyro": [-1, 1, -1],
        }
        image = {name: observation[name] * action.new_tensor(x) for name, x in flips.items()}
        image |= {name: swapped(observation[name]) for name in ("joint_pos", "joint_vel")}
        return image, swapped(action)

    def velocity(self, state: State) -> Tensor:
        """The trunk's, in its own frame."""
        pose, speeds = (self.read(state, field, self.anatomy.base) for field in ("qpos", "qvel"))
        return rotations.to_body(pose[:, 3:], speeds[:, :3])

    def sag(self, state: State) -> Tensor:
        """How far the trunk is below its standing height, as a share of that."""
        column = self.base_column + 2
        return (self.stance[column] - state["qpos"][:, column]) / self.anatomy.height

    def foot_heights(self, state: State) -> Tensor:
        """As shares of the trunk's standing height."""
        levels = self.sensor(state, "*_position").view(-1, 4, 3)[:, :, 2]
        return (levels - self.foot_levels) / self.anatomy.height


def _clock(phase: Tensor, command: Tensor) -> Tensor:
    """The gait's phase as a point on a circle, or zeros for standing still."""
    return torch.stack([phase.sin(), phase.cos()], dim=1) * (command != 0).any(1, keepdim=True)
