"""Chooses the physics engine for a MuJoCo task."""

import functools
import importlib.util

import torch

from rlrun.config.env import TaskConfig
from rlrun.core.imports import require
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch
from rlrun.sim.mujoco.batch import BatchPhysics
from rlrun.sim.mujoco.physics import Layout, Physics
from rlrun.sim.mujoco.randomization import Randomizer
from rlrun.sim.mujoco.robot import Robot


class Engines:
    def __init__(self, config: TaskConfig, robot: Robot) -> None:
        self._config, self._robot = config, robot
        if config.physics == "warp":
            require("warp", "mujoco_warp")
            if self._obstacle:
                raise UsageError(
                    f"env.physics=warp cannot simulate this model: {self._obstacle}. Change the "
                    "model, or take env.physics=batch."
                )

    def why_not_on_gpu(self) -> str | None:
        """Why the physics would stay on the CPU while a GPU trains, if it would."""
        if self._config.physics == "batch":
            return "env.physics=batch says so"
        if importlib.util.find_spec("mujoco_warp") is None:
            return "the 'warp' extra is not installed"
        return self._obstacle and f"Warp cannot simulate this model ({self._obstacle})"

    def start(self, robot: Robot, layout: Layout, randomizer: Randomizer, batch: Batch) -> Physics:
        config, parts = self._config, (robot, layout, randomizer, batch)
        if batch.is_trial:
            return Physics(*parts)
        if self._takes_warp(batch.device):
            from rlrun.sim.mujoco.warp import WarpPhysics

            return WarpPhysics(
                *parts, None if config.max_contacts == "auto" else config.max_contacts
            )
        threads = batch.cores if config.workers == "auto" else max(1, config.workers)
        return BatchPhysics(*parts, threads)

    def _takes_warp(self, device: torch.device) -> bool:
        return self._config.physics == "warp" or (
            device.type == "cuda" and not self.why_not_on_gpu()
        )

    @functools.cached_property
    def _obstacle(self) -> str | None:
        from rlrun.sim.mujoco.warp import why_not_on_warp

        return why_not_on_warp(self._robot.model)
