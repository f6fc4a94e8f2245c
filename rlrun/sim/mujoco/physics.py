"""What a task's env and a physics engine pass each other."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlrun.core.tensors import Tensors
from rlrun.sim.contract import Batch
from rlrun.sim.mujoco.parameters import fingerprint
from rlrun.sim.mujoco.randomization import Randomizer
from rlrun.sim.mujoco.robot import Robot


class Layout(NamedTuple):
    """The fields that a task uses."""

    outputs: list[str]
    placements: list[str]
    controls: dict[str, int]  # and how many values each has in a step: 1, or one per substep
    substeps: int


class Physics(nn.Module):
    """The env writes and reads these tensors in its traced steps. An engine works between those.

    This base class is an engine in which nothing moves, for trials that need only the shapes.
    """

    name = "none"

    def __init__(self, robot: Robot, layout: Layout, randomizer: Randomizer, batch: Batch) -> None:
        super().__init__()
        self._robot, self._layout, self._randomizer, size = robot, layout, randomizer, batch.size

        def at_rest(name: str, *leading: int) -> Tensor:
            values = robot.at_rest[name]
            return values.expand(size, *leading, *values.shape).contiguous().clone()

        self.controls = {name: at_rest(name, count) for name, count in layout.controls.items()}
        self.outputs = {name: at_rest(name) for name in layout.outputs}
        self.is_running = torch.ones(size, dtype=torch.bool)  # the others need not be stepped
        self._placements = {name: at_rest(name) for name in layout.placements}
        self._draws = torch.ones(size, randomizer.width)
        self._restarts = torch.zeros(size, dtype=torch.bool)
        self._has_failed = torch.zeros(size, dtype=torch.bool)
        self._origin = {"engine": self.name, "model": fingerprint(robot.model)}
        self._loaded_origin = self._origin

    def step(self) -> None:
        """Advance the worlds by `controls`, and bring `outputs` up to date."""

    def has_failed(self) -> Tensor:
        """After a step, the worlds that the engine gave up on. It is traced."""
        return self._has_failed

    def request_restart(self, worlds: Tensor, placements: Tensors, draws: Tensor | None) -> None:
        """Say which worlds are to start anew, and how. It is traced."""
        self._restarts.copy_(worlds)
        for name, placement in self._placements.items():
            placement.copy_(placements[name])
        if draws is not None:
            self._set_draws(draws)

    def restart(self) -> None:
        """Do as was requested, and bring those worlds' `outputs` up to date."""

    def has_fault(self) -> Tensor | None:
        """Whether `check` would raise, without a trip to the host."""
        return None

    def check(self) -> None:
        """Raise if an earlier step went wrong in a way that it could not report then."""

    def why_inexact(self) -> str | None:
        """Why the loaded worlds will not move as they would have."""
        loaded = self._loaded_origin
        if loaded["model"] != self._origin["model"]:
            return "the model has changed, or the MuJoCo that compiles it"
        if loaded["engine"] != self.name:
            return f"the physics is now {self.name} in place of {loaded['engine']}"
        return None

    def get_extra_state(self) -> dict[str, Any]:
        return {"origin": self._origin, "states": self._states(), "draws": self._draws.clone()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._loaded_origin = state.get("origin", self._origin)  # which format 1 lacks
        saved, present = state["states"], self._states()
        if saved.shape != present.shape or state["draws"].shape != self._draws.shape:
            raise RuntimeError("The MuJoCo model has other parts than it had.")
        if self._randomizer.width:
            self._set_draws(state["draws"].to(self._draws.device))
        self._restore(saved)

    def _set_draws(self, draws: Tensor) -> None:
        self._draws.copy_(draws)

    def _states(self) -> Tensor:
        """A copy of MuJoCo's integration state, with a row per world."""
        return torch.zeros(0)

    def _restore(self, states: Tensor) -> None:
        """Take these states, and give every world the model that its draws make."""
