"""Puts a `MujocoTask` behind the environment contract."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.noise import Noise
from rlrun.core.observations import Observations
from rlrun.core.reports import BLOW_UP, REWARD
from rlrun.core.tensors import Buffers, Tensors, per_row, select_rows, shortcut_lookups
from rlrun.engine import exact_arithmetic, is_surely_false
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch, Transition
from rlrun.sim.mujoco import format_1
from rlrun.sim.mujoco.checks import (
    changed_field,
    checked_controls,
    checked_start,
    unchanged_by_control,
    unchanged_fields,
)
from rlrun.sim.mujoco.engines import Engines
from rlrun.sim.mujoco.fields import PREVIOUS
from rlrun.sim.mujoco.physics import Layout
from rlrun.sim.mujoco.randomization import Pushes, Randomizer
from rlrun.sim.mujoco.scene import POSE, Scene
from rlrun.sim.mujoco.task import MujocoTask, robot_of
from rlrun.sim.task.env import AGE, Outcome, TaskEnv, overrides, own_entries
from rlrun.sim.task.interface import Random, State
from rlrun.sim.task.source import TaskSource

_DRAWS, _PUSHED = "<physics>", "xfrc_applied"
# No robot moves this fast, in m/s or rad/s. MuJoCo waits for 1e10, which would ruin a normalizer.
_FASTEST = 1e4


class MujocoEnv(TaskEnv):
    """The physics runs twice in a step: to move the worlds, and to start new episodes in some."""

    _task: MujocoTask

    def __init__(self, engines: Engines, source: TaskSource, batch: Batch) -> None:
        super().__init__(source, batch, functools.partial(self._start_physics, engines))
        substeps = self._task.substeps if source.config.substep_lag else 0
        self.spec = dataclasses.replace(
            self.spec, is_phased=True, substeps=substeps, widest_batch=256
        )
        flags = dict.fromkeys(
            ("terminated", "truncated"), torch.zeros(batch.size, dtype=torch.bool)
        )
        self.outcome = Buffers({"reward": torch.zeros(batch.size)} | flags, is_saved=False)
        self.final_obs = Buffers(self._observe(self.state.tensors), is_saved=False)
        self._is_from_format_1 = False
        shortcut_lookups(self)
        self.renew()

    def reset(self, noise: Noise) -> Observations:
        self._begin_episodes(noise)
        self.physics.is_running.fill_(True)
        self._request_restart(self.physics.is_running, self.state.tensors)
        self.physics.restart()
        self._take_first_fields(self.physics.is_running)
        return self._observe(self.state.tensors) | self._mask(self.state.tensors)

    def send(self, action: Tensor, noise: Noise) -> None:
        super().send(action, noise)
        self._write_controls(
            {x: y[:, None] for x, y in self._controls(action, noise).items()}, noise
        )

    def send_late(self, earlier: Tensor, action: Tensor, delay: Tensor, noise: Noise) -> None:
        super().send(action, noise)
        # The share of each substep that the new action has. Only one of them can be in between.
        substeps = len(self._substep_ends)
        shares = (self._substep_ends - substeps * delay[:, None]).clamp(0, 1)
        old, new = self._controls(earlier, noise), self._controls(action, noise)
        controls = {}
        for name, values in new.items():
            weights = shares.view(*shares.shape, *[1] * (values.dim() - 1))
            controls[name] = torch.lerp(old[name][:, None], values[:, None], weights)
        self._write_controls(controls, noise)

    def simulate(self) -> None:
        self.physics.step()

    def assess(self, noise: Noise) -> None:
        state, step, _ = self._advance(noise)
        self.state.assign(state)
        self.outcome.assign(step._asdict())
        self.final_obs.assign(step.final_obs)
        if self.batch.autoreset:
            self._request_restart(step.done, state)
        else:
            self.physics.is_running.logical_and_(~step.done)

    def restart(self) -> None:
        if self.batch.autoreset:
            self.physics.restart()

    def receive(self, noise: Noise) -> Transition:
        obs = self.final_obs.tensors
        step = Transition(obs, **self.outcome.tensors, final_obs=obs)
        if self.batch.autoreset and not is_surely_false(done := step.done):
            self._take_first_fields(done)
            obs = self._observe(self.state.tensors)
        mask = self._mask(self.state.tensors)
        return step._replace(obs=obs | mask, final_obs=step.final_obs | mask)

    def has_fault(self) -> Tensor | None:
        return self.physics.has_fault()

    def check(self) -> None:
        self.physics.check()

    def why_inexact(self) -> str | None:
        if self._is_from_format_1:
            return "this release draws the starts of later episodes in another way"
        return self.physics.why_inexact()

    def pose(self) -> dict[str, np.ndarray]:
        outputs = self.physics.outputs
        return {name: outputs[name][0].numpy(force=True) for name in POSE if name in outputs}

    def render(self) -> np.ndarray | None:
        if overrides(self._task, "render"):
            return super().render()
        self._scene.pose(self.pose())
        return self._scene.picture()

    def close(self) -> None:
        super().close()
        self._scene.close()

    def _start_physics(self, engines: Engines, noise: Noise) -> None:
        """Learns which fields the task uses, by calling it."""
        task, batch, config = self._task, self.batch, self._source.config
        self._robot = robot = robot_of(task)
        ranges = {key: x for key, x in batch.factors.items() if key not in task.physical_parameters}
        self._randomizer = Randomizer(robot.model, ranges)
        self._pushes = Pushes(robot.model, ranges, task.dt, config.push_interval)
        self._scene = Scene(robot.model, task.camera)
        self._substep_ends = torch.arange(1.0, task.substeps + 1)

        own = self._call(task.start, self._settings.draw(noise), Random(noise, "start"))
        placed = checked_start(own, robot, self._checks)
        self._fields = list(dict.fromkeys([*robot.fields, *placed]))
        # `start_next` may place what `start` leaves at rest.
        self._placed = robot.placeable(self._fields)
        per_step = task.substeps if batch.has_late_actions and config.substep_lag else 1
        controls = dict.fromkeys(self._controls(self._action, noise, self._start(noise)), per_step)
        controls = {_PUSHED: 1} | controls if self._pushes else controls
        shown = robot.placeable(POSE) if batch.renders else []
        outputs = list(dict.fromkeys([*self._fields, *shown]))
        layout = Layout(outputs, self._placed, controls, task.substeps)
        self.physics = engines.start(robot, layout, self._randomizer, batch)

    def _first_state(self, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for name in self._robot.placeable(given):
            self._checks.shape(given[name], "start", name, self._robot.at_rest[name].shape, True)
        return self._robot.completed(given, self.batch.size)

    def _start(self, noise: Noise, ending: State | None = None) -> State:
        state = super()._start(noise, ending)
        if self._randomizer.width:
            with exact_arithmetic():
                state[_DRAWS] = self._randomizer.draw(noise)
        return state

    def _controls(self, action: Tensor, noise: Noise, state: State | None = None) -> Tensors:
        state = state or self.state.tensors
        given = {key: value.clone() for key, value in own_entries(state).items()}
        arguments = (given, self._decoded(action), Random(noise, "control"))
        with unchanged_by_control(given, self._robot, self._checks):
            controls = self._call(self._task.control, state, *arguments)
        return checked_controls(controls, self._robot, self._checks)

    def _write_controls(self, controls: Tensors, noise: Noise) -> None:
        if self._pushes:
            with exact_arithmetic():
                controls[_PUSHED] = controls.get(_PUSHED, 0) + self._pushes.wrenches(noise)[:, None]
        for name, values in self.physics.controls.items():
            values.copy_(controls[name])

    def _step(self, before: State, noise: Noise) -> Outcome:
        """A world that has blown up stays as it was, gets no reward, and terminates."""
        outputs = self.physics.outputs
        # A NaN fails the comparison too.
        is_sound = outputs["qvel"].abs().amax(1) < _FASTEST
        blew_up = ~is_sound | self.physics.has_failed()
        is_held = blew_up if self.batch.autoreset else blew_up | ~self.physics.is_running
        fields = {PREVIOUS + name: before[name] for name in self._robot.previous}
        if is_surely_false(is_held):
            fields |= {name: outputs[name].clone() for name in self._fields}
        else:
            fields |= select_rows(is_held, before, {name: outputs[name] for name in self._fields})
        with unchanged_fields(fields, self._checks):
            after, reward, terminated, reported = super()._step(before | fields, noise)
        if not is_surely_false(blew_up):
            reward, terminated = reward.masked_fill(blew_up, 0), terminated | blew_up
            for tag in filter(lambda tag: tag.startswith(REWARD), reported):
                reported[tag] = reported[tag].masked_fill(blew_up, 0)
        return Outcome(after, reward, terminated, reported | {BLOW_UP: blew_up})

    def _next_state(self, returned: State, before: State) -> State:
        names = [*self._fields, *(PREVIOUS + name for name in self._robot.previous)]
        for name in names:
            if returned.get(name, before[name]) is not before[name]:
                raise UsageError(changed_field(name, self._checks))
        return {**returned, **{name: before[name] for name in names}}

    def _request_restart(self, worlds: Tensor, state: State) -> None:
        with exact_arithmetic():
            self.physics.request_restart(worlds, state, state.get(_DRAWS))

    def _take_first_fields(self, worlds: Tensor) -> None:
        """For worlds that have just been started, in which each previous value is the present."""
        state, outputs = self.state.tensors, self.physics.outputs
        for prefix, names in (("", self._fields), (PREVIOUS, self._robot.previous)):
            for name in names:
                values = state[prefix + name]
                values.copy_(torch.where(per_row(worlds, values), outputs[name], values))

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        if saved := state.pop(f"{prefix}_extra_state", None):
            self._is_from_format_1 = True
            physics, fields, ages = format_1.read_worlds(
                saved, self._robot.model, self.batch.factors
            )
            self.state.assign(self.state.tensors | fields | {AGE: ages, _DRAWS: physics["draws"]})
            state.update(self.state.state_dict(prefix=f"{prefix}state."))
            state[f"{prefix}physics._extra_state"] = physics
        super()._load_from_state_dict(state, prefix, *rest)
