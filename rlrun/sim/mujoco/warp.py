"""Physics on a GPU, through `mujoco_warp`. Its slow CPU build runs the same code, for tests."""

import contextlib
from collections.abc import Callable
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp
from torch import Tensor

from rlrun.engine.garbage import collector_paused
from rlrun.errors import RunError, UsageError
from rlrun.sim.contract import Batch
from rlrun.sim.mujoco.contacts import possible_contacts
from rlrun.sim.mujoco.fields import ACCELERATION, CONTROLS, PLACEMENTS, VELOCITY
from rlrun.sim.mujoco.physics import Layout, Physics
from rlrun.sim.mujoco.randomization import Randomizer
from rlrun.sim.mujoco.robot import Robot

_Overflow = mujoco_warp.OverflowType
# A solver that stops at its limit is no fault, and a bad acceleration ends only its episode.
_FAULTS = int(_Overflow.ALL & ~(_Overflow.ITERATIONS | _Overflow.LS_ITERATIONS | _Overflow.BADQACC))
_FOR_LACK_OF_CONTACTS = sum(
    _Overflow[x] for x in ["NEFC", "NJMAX_NNZ", "BROADPHASE", "NARROWPHASE", "CCD"]
)
# The fields from which `set_const` derives others, and those.
_INERTIAL = {"body_mass", "body_ipos", "dof_armature", "actuator_armature", "actuator_gear"}
_DERIVED = "body_subtreemass body_invweight0 dof_invweight0 tendon_invweight0 actuator_acc0"
_USUAL_MOST_CONTACTS = 48


def why_not_on_warp(model: Any) -> str | None:
    """What this model uses that Warp lacks, if anything."""
    warp.config.log_level, warp.config.enable_backward = warp.LOG_WARNING, False
    try:
        with warp.ScopedDevice("cpu"):
            mujoco_warp.put_model(model)
    except (NotImplementedError, ValueError) as error:
        return str(error).rstrip(".")
    return None


class WarpPhysics(Physics):
    """A step and a restart are one graph each. They queue behind torch's work, and never wait."""

    name = "warp"

    def __init__(
        self,
        robot: Robot,
        layout: Layout,
        randomizer: Randomizer,
        batch: Batch,
        max_contacts: int | None,
    ) -> None:
        super().__init__(robot, layout, randomizer, batch)
        device = self._draws.device
        self._device = warp.device_from_torch(device)
        self._stream = None if self._device.is_cpu else warp.stream_from_torch(device)
        self._sets_constants = bool(_INERTIAL & {*randomizer.fields})
        self._max_contacts = max_contacts or _usual_contacts(robot.model)
        batched = [*randomizer.fields, *(_DERIVED.split() if self._sets_constants else ())]
        with warp.ScopedDevice(self._device):
            try:
                self._model = mujoco_warp.put_model(robot.model, dict.fromkeys(batched, batch.size))
            except ValueError as error:
                raise UsageError(
                    f"Warp cannot take this model or its randomization: {error}"
                ) from None
            self._model.opt.warn_overflow = 0
            rows = _constraint_rows(robot.model, self._max_contacts)
            self._data = mujoco_warp.make_data(
                robot.model, nworld=batch.size, nconmax=self._max_contacts, njmax=rows
            )
        for name, values in self.outputs.items():
            if values.numel():
                self.outputs[name] = warp.to_torch(getattr(self._data, name))
        self.outputs["sensordata"] = self.outputs["sensordata"][:, : robot.sensor_width]
        self._model_fields = {x: warp.to_torch(getattr(self._model, x)) for x in randomizer.fields}
        self._overflow = warp.to_torch(self._data.overflow)
        self._faults = torch.zeros_like(self._overflow)
        self._step_graph, self._restart_graph = map(self._captured, (self._step, self._restart))

    def step(self) -> None:
        with self._on_torchs_stream():
            warp.capture_launch(self._step_graph)

    def has_failed(self) -> Tensor:
        """A restart clears Warp's flags, so this also keeps those that are faults."""
        has_failed = self._overflow & int(_Overflow.BADQACC) != 0
        self._faults |= self._overflow * (self.is_running & ~has_failed) & _FAULTS
        return has_failed

    def restart(self) -> None:
        with self._on_torchs_stream():
            warp.capture_launch(self._restart_graph)

    def has_fault(self) -> Tensor:
        return self._faults.any()

    def check(self) -> None:
        if bits := int(np.bitwise_or.reduce(self._faults.numpy(force=True))):
            fix = (
                f"Raise their number for each env, as in env.max_contacts={2 * self._max_contacts}"
                if bits & _FOR_LACK_OF_CONTACTS
                else "No setting of rlrun sizes that buffer. Simplify the model's contacts, or "
                "take env.physics=batch"
            )
            raise RunError(
                f"The contacts overflowed Warp's buffers ({_Overflow(bits).name}), so some were "
                f"dropped. {fix}, which `rlrun resume` takes too."
            )

    def why_inexact(self) -> str | None:
        on_gpu = "Warp does not repeat on a GPU" if self._device.is_cuda else None
        return super().why_inexact() or on_gpu

    def _step(self) -> None:
        for substep in range(self._layout.substeps):
            for name, values in self.controls.items():
                if substep < values.shape[1]:
                    self._write(values[:, substep], CONTROLS[name])
            mujoco_warp.step(self._model, self._data)
        self._refresh()

    def _restart(self) -> None:
        worlds = warp.from_torch(self._restarts)
        mujoco_warp.reset_data(self._model, self._data, worlds)
        self._derive_constants()
        for name, values in self._placements.items():
            self._write(values, PLACEMENTS[name], worlds)
        self._refresh()

    def _refresh(self) -> None:
        model, data = self._model, self._data
        if self._robot.stage == ACCELERATION:
            mujoco_warp.forward(model, data)
        elif self._robot.stage == VELOCITY:
            mujoco_warp.fwd_position(model, data, factorize=False)
            mujoco_warp.sensor_pos(model, data)
            mujoco_warp.fwd_velocity(model, data)
            mujoco_warp.sensor_vel(model, data)

    def _derive_constants(self) -> None:
        if self._sets_constants:
            groups = mujoco_warp.SetConstGroup.FIXED | mujoco_warp.SetConstGroup.INERT0
            mujoco_warp.set_const(self._model, self._data, groups, restore=False)

    def _write(self, values: Tensor, bits: int, worlds: Any = None) -> None:
        rows = warp.from_torch(values.view(len(values), -1))
        mujoco_warp.set_state(self._model, self._data, rows, bits, worlds)

    def _set_draws(self, draws: Tensor) -> None:
        super()._set_draws(draws)
        for name, values in self._randomizer.values(draws).items():
            self._model_fields[name].copy_(values)

    def _states(self) -> Tensor:
        bits = int(mujoco_warp.State.INTEGRATION)
        states = self._draws.new_zeros(
            len(self._draws), mujoco.mj_stateSize(self._robot.model, bits)
        )
        with self._on_torchs_stream():
            mujoco_warp.get_state(self._model, self._data, warp.from_torch(states), bits)
        return states

    def _restore(self, states: Tensor) -> None:
        states = states.to(self._draws)
        with self._on_torchs_stream():
            self._derive_constants()
            self._write(states, int(mujoco_warp.State.INTEGRATION))

    def _captured(self, work: Callable[[], None]) -> Any:
        with self._on_torchs_stream():
            work()  # builds and loads its kernels, which no graph can hold
        warp.synchronize_device(self._device)
        with collector_paused(), warp.ScopedDevice(self._device), warp.ScopedCapture() as capture:
            work()
        return capture.graph

    def _on_torchs_stream(self) -> contextlib.AbstractContextManager[Any]:
        return warp.ScopedStream(self._stream) if self._stream else warp.ScopedDevice(self._device)


def _usual_contacts(model: Any) -> int:
    """All that the model can make, up to what the largest robots commonly need."""
    is_sphere = model.geom_type[possible_contacts(model)] == int(mujoco.mjtGeom.mjGEOM_SPHERE)
    most = np.where(is_sphere.any(0), 1, 8).sum() + _USUAL_MOST_CONTACTS * model.nflex
    return int(np.clip(most, 1, _USUAL_MOST_CONTACTS))


def _constraint_rows(model: Any, contacts: int) -> int:
    dimensions = max([1, *model.geom_condim, *model.pair_dim, *model.flex_condim])
    limits = model.jnt_limited.sum() + model.tendon_limited.sum()
    losses = np.count_nonzero(model.dof_frictionloss) + np.count_nonzero(model.tendon_frictionloss)
    others = limits + losses + 6 * model.neq + model.nflexedge
    return int(others + contacts * max(1, 2 * (dimensions - 1)))
