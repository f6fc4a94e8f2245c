"""Gymnasium's v5 locomotion tasks, on its own models and with its names for their settings."""

from dataclasses import dataclass
from importlib import resources
from typing import ClassVar

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlrun.sim import MujocoTask, Random, State

_MODELS = resources.files("gymnasium") / "envs/mujoco/assets"


def _unbounded(width: int) -> Box:
    return Box(-np.inf, np.inf, (width,), np.float64)


def _between(values: Tensor, low: float, high: float) -> Tensor:
    return (values > low) & (values < high)


@dataclass
class Locomotion(MujocoTask):
    """The reward is forward speed, less the cost of control, plus some for each healthy step."""

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 1e-3
    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True
    reset_noise_scale: float = 0.1

    max_steps = 1000
    fields: ClassVar[tuple[str, ...]] = ("previous_qpos",)
    camera = "track"
    has_gaussian_start_speed: ClassVar = False
    hidden_positions: ClassVar = 1  # the leading entries of qpos that are not observed
    speed_clip: ClassVar[float | None] = None

    def start(self, random: Random) -> State:
        nq, nv = self.mj_model.nq, self.mj_model.nv
        offsets = random.uniform(-1, 1, (nq,))
        is_gaussian = self.has_gaussian_start_speed
        speeds = random.normal(1, (nv,)) if is_gaussian else random.uniform(-1, 1, (nv,))
        # Transposed, since `env.draw` may give the scale a value for each env.
        offsets, speeds = ((self.reset_noise_scale * each.T).T for each in (offsets, speeds))
        return {"qpos": self.keyframe() + offsets, "qvel": speeds}

    def step(self, state: State, action: Tensor, random: Random) -> tuple[State, State, Tensor]:
        reward = {
            "forward": self.forward_reward_weight / self.dt * self.distance_gained(state),
            "ctrl": -self.ctrl_cost_weight * action.square().sum(1),
        } | self.more_terms(state)
        is_healthy = self.is_healthy(state["qpos"], state["qvel"])
        if is_healthy is None:
            return state, reward, torch.zeros_like(action[:, 0], dtype=torch.bool)
        reward["survive"] = self.healthy_reward * is_healthy
        return state, reward, ~is_healthy & self.terminate_when_unhealthy

    def observe(self, state: State) -> Tensor:
        clip, qvel = self.speed_clip, state["qvel"]
        speeds = qvel.clamp(-clip, clip) if clip else qvel
        positions = state["qpos"][:, self.hidden_positions :]
        return torch.cat([positions, speeds, *self.more_observations(state)], dim=1)

    def distance_gained(self, state: State) -> Tensor:
        return state["qpos"][:, 0] - state["previous_qpos"][:, 0]

    def is_healthy(self, qpos: Tensor, qvel: Tensor) -> Tensor | None:
        """None for a robot that cannot fall."""
        return None

    def more_terms(self, state: State) -> State:
        return {}

    def more_observations(self, state: State) -> list[Tensor]:
        return []


@dataclass
class HalfCheetah(Locomotion):
    ctrl_cost_weight: float = 0.1

    model, substeps = str(_MODELS / "half_cheetah.xml"), 5
    observation_space, action_space = _unbounded(17), Box(-1, 1, (6,))
    has_gaussian_start_speed = True


@dataclass
class Swimmer(Locomotion):
    ctrl_cost_weight: float = 1e-4

    model, substeps = str(_MODELS / "swimmer.xml"), 4
    observation_space, action_space = _unbounded(8), Box(-1, 1, (2,))
    hidden_positions = 2


@dataclass
class Hopper(Locomotion):
    reset_noise_scale: float = 5e-3

    model, substeps = str(_MODELS / "hopper.xml"), 4
    observation_space, action_space = _unbounded(11), Box(-1, 1, (3,))
    speed_clip = 10.0

    def is_healthy(self, qpos: Tensor, qvel: Tensor) -> Tensor:
        largest = torch.cat([qpos[:, 2:], qvel], dim=1).abs().amax(1)
        return (qpos[:, 1] > 0.7) & (qpos[:, 2].abs() < 0.2) & (largest < 100)


@dataclass
class Walker2d(Locomotion):
    reset_noise_scale: float = 5e-3

    model, substeps = str(_MODELS / "walker2d_v5.xml"), 4
    observation_space, action_space = _unbounded(17), Box(-1, 1, (6,))
    speed_clip = 10.0

    def is_healthy(self, qpos: Tensor, qvel: Tensor) -> Tensor:
        return _between(qpos[:, 1], 0.8, 2.0) & (qpos[:, 2].abs() < 1.0)


@dataclass
class Ant(Locomotion):
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4

    model, substeps = str(_MODELS / "ant.xml"), 5
    observation_space, action_space = _unbounded(105), Box(-1, 1, (8,))
    fields = ("previous_qpos", "cfrc_ext")
    has_gaussian_start_speed, hidden_positions = True, 2

    def is_healthy(self, qpos: Tensor, qvel: Tensor) -> Tensor:
        return _between(qpos[:, 2], 0.2, 1.0)

    def more_terms(self, state: State) -> State:
        forces = state["cfrc_ext"].clamp(-1, 1)
        return {"contact": -self.contact_cost_weight * forces.square().sum((1, 2))}

    def more_observations(self, state: State) -> list[Tensor]:
        return [state["cfrc_ext"][:, 1:].clamp(-1, 1).flatten(1)]


@dataclass
class Humanoid(Locomotion):
    forward_reward_weight: float = 1.25
    ctrl_cost_weight: float = 0.1
    healthy_reward: float = 5.0
    reset_noise_scale: float = 0.01
    contact_cost_weight: float = 5e-7

    model, substeps = str(_MODELS / "humanoid.xml"), 5
    observation_space, action_space = _unbounded(348), Box(-0.4, 0.4, (17,))
    fields = ("previous_subtree_com", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")
    hidden_positions = 2

    def distance_gained(self, state: State) -> Tensor:
        return state["subtree_com"][:, 1, 0] - state["previous_subtree_com"][:, 1, 0]

    def is_healthy(self, qpos: Tensor, qvel: Tensor) -> Tensor:
        return _between(qpos[:, 2], 1.0, 2.0)

    def more_terms(self, state: State) -> State:
        cost = self.contact_cost_weight * state["cfrc_ext"].square().sum((1, 2))
        return {"contact": -cost.clamp(max=10)}

    def more_observations(self, state: State) -> list[Tensor]:
        inertias, speeds, forces = (
            state[x][:, 1:].flatten(1) for x in ("cinert", "cvel", "cfrc_ext")
        )
        return [inertias, speeds, state["qfrc_actuator"][:, 6:], forces]
