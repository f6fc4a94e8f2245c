"""Physics on a CPU's threads, through `mujoco.batch`."""

import mujoco
import mujoco.batch
import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from rlrun.errors import RunError
from rlrun.sim.contract import Batch
from rlrun.sim.mujoco.fields import CONTROLS, NONE
from rlrun.sim.mujoco.physics import Layout, Physics
from rlrun.sim.mujoco.randomization import Randomizer
from rlrun.sim.mujoco.robot import Robot

_Warning, _Enable = mujoco.mjtWarning, mujoco.mjtEnableBit
_OVERFLOWS = [int(_Warning.mjWARN_CONTACTFULL), int(_Warning.mjWARN_CNSTRFULL)]
_BLOW_UPS = [int(getattr(_Warning, f"mjWARN_BAD{x}")) for x in ("QPOS", "QVEL", "QACC", "CTRL")]
# MuJoCo prints a warning only while its count is 0. It adds 1 to the count, or after its own reset
# of a bad world sets that one to 1 and the others to 0. So from this value, all shows in silence.
_UNWARNED = 2
_MORE_MEMORY = 'Give the model more, as in <size memory="64M"/>, and resume the run.'


class BatchPhysics(Physics):
    name = "batch"

    def __init__(
        self, robot: Robot, layout: Layout, randomizer: Randomizer, batch: Batch, threads: int
    ) -> None:
        super().__init__(robot, layout, randomizer, batch)
        model, self._is_all_running = robot.model, batch.autoreset
        keeps_more = model.opt.enableflags & (int(_Enable.mjENBL_SLEEP) | int(_Enable.mjENBL_IPC))
        sims = mujoco.batch.Batch(model, batch.size, min(threads, batch.size), bool(keeps_more))
        self._sims = sims
        sources = {name: from_dlpack(sims.bind(name)) for name in layout.outputs}
        sources["sensordata"] = sources["sensordata"][:, : robot.sensor_width]
        self._inbound = [(x, sources[name]) for name, x in self.outputs.items() if x.numel()]
        self._outbound = [
            (torch.from_numpy(sims.bind(name)), self.controls[name][:, 0])
            for name, count in layout.controls.items()
            if count == 1
        ]
        # Those that change within a step go to MuJoCo as one table, in the order of its state.
        varying = [name for name in CONTROLS if layout.controls.get(name, 1) > 1]
        self._varying_bits = sum(CONTROLS[name] for name in varying)
        widths = [robot.at_rest[name].numel() for name in varying]
        self._varying = np.zeros((batch.size, layout.substeps, sum(widths)))
        parts = zip(varying, torch.from_numpy(self._varying).split(widths, 2), strict=False)
        self._outbound += [(part, self.controls[name].flatten(2)) for name, part in parts]
        self._placed = {name: sims.bind(name) for name in layout.placements}
        self._model_fields = {name: sims.expand(name) for name in randomizer.fields}
        # Copying this row resets a world without waking the thread pool.
        sims.reset(stage=NONE)
        self._rest_state = sims.state[0].copy()
        self._counts = sims.warning[:, :, 1]
        self._counts[:] = _UNWARNED
        self._without_warnings, self._had_warnings = sims.warning.tobytes(), False

    def step(self) -> None:
        sims, substeps, stage = self._sims, self._layout.substeps, self._robot.stage
        for on_host, values in self._outbound:
            on_host.copy_(values)
        worlds = None if self._is_all_running else _set_in(self.is_running)
        try:
            if self._varying_bits:
                table = self._varying if worlds is None else self._varying[worlds]
                sims.rollout(substeps, table, self._varying_bits, record=(), ids=worlds)
                if stage != NONE:
                    sims.forward(worlds, stage)
            else:
                sims.step(worlds, substeps, stage)
        except mujoco.batch.SimulationError as error:
            raise _explained(error) from None
        self._read_warnings()
        self._fetch()

    def restart(self) -> None:
        worlds = _set_in(self._restarts)
        if not len(worlds):
            return
        self._sims.state[worlds] = self._rest_state
        for name, values in self._placements.items():
            self._placed[name][worlds] = values.numpy(force=True)[worlds]
        try:
            self._randomize(worlds)
            if self._robot.stage != NONE:
                self._sims.forward(worlds, self._robot.stage)
        except mujoco.batch.SimulationError as error:
            raise _explained(error) from None
        self._fetch()

    def _fetch(self) -> None:
        for values, on_host in self._inbound:
            values.copy_(on_host)

    def _randomize(self, worlds: np.ndarray) -> None:
        if self._model_fields:
            for name, values in self._randomizer.values(self._draws[worlds]).items():
                self._model_fields[name][worlds] = values.numpy(force=True)
            self._sims.set_const(worlds)

    def _read_warnings(self) -> None:
        has_warnings = self._sims.warning.tobytes() != self._without_warnings
        if has_warnings or self._had_warnings:
            has_failed = (self._counts[:, _BLOW_UPS] != _UNWARNED).any(1)
            is_full = (self._counts[:, _OVERFLOWS] > _UNWARNED).any(1) & ~has_failed
            if is_full.any():
                raise RunError(
                    f"The contacts of env {is_full.argmax()} overflowed MuJoCo's memory, so some "
                    f"were dropped. {_MORE_MEMORY}"
                )
            self._has_failed.copy_(torch.from_numpy(has_failed))
            self._sims.warning[:] = 0, _UNWARNED
        self._had_warnings = has_warnings

    def _states(self) -> Tensor:
        return torch.from_numpy(self._sims.state.copy())

    def _restore(self, states: Tensor) -> None:
        self._sims.state[:] = states.numpy()
        self._randomize(np.arange(len(states)))


def _set_in(flags: Tensor) -> np.ndarray:
    return flags.numpy(force=True).nonzero()[0]


def _explained(error: Exception) -> RunError:
    if "out of memory" in str(error) or "arena" in str(error):
        return RunError(f"The contacts overflowed MuJoCo's memory. {_MORE_MEMORY} {error}")
    return RunError(str(error))
