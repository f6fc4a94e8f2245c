"""Refuses what a `MujocoTask` returns if the simulation could not take it, or would ignore it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError
from rlrun.sim.mujoco.fields import CONTROLS, PLACEMENTS
from rlrun.sim.mujoco.robot import Robot
from rlrun.sim.task.checks import Checks


def checked_start(state: Any, robot: Robot, checks: Checks) -> list[str]:
    """The fields that `start` places."""
    if not isinstance(state, Mapping):
        raise UsageError(f"{checks.name('start')} must return a dict of tensors.")
    placed = robot.placeable(state)
    for name in sorted({*state} & {*robot.fields} - {*placed}):
        raise UsageError(
            f"{checks.name('start')} gives {name}, which the simulation computes. It can set only "
            f"{', '.join(robot.placeable(PLACEMENTS))}."
        )
    return placed


def checked_controls(controls: Any, robot: Robot, checks: Checks) -> Tensors:
    if not (isinstance(controls, Mapping) and controls.keys() <= CONTROLS.keys()):
        got = list(controls) if isinstance(controls, Mapping) else type(controls).__name__
        raise UsageError(
            f"{checks.name('control')} must return a dict with any of the keys "
            f"{', '.join(CONTROLS)}, but it gave {got}."
        )
    for name, values in controls.items():
        checks.shape(values, "control", name, robot.at_rest[name].shape)
    return {name: values.float() for name, values in controls.items() if values.numel()}


@contextlib.contextmanager
def unchanged_fields(fields: Tensors, checks: Checks) -> Iterator[None]:
    changed = _watch(fields)
    yield
    for name in changed():
        raise UsageError(changed_field(name, checks))


@contextlib.contextmanager
def unchanged_by_control(state: Tensors, robot: Robot, checks: Checks) -> Iterator[None]:
    changed = _watch(state)
    yield
    for name in changed() - {*robot.fields}:
        raise UsageError(
            f"{checks.name('control')} changes the state's {name}, which would be lost. Only "
            "step() can, so compute the new value in a method that both call."
        )


def _watch(values: Tensors) -> Callable[[], set[str]]:
    """Tells which have changed since."""
    # Inference mode counts no write in place, but a task's first call is outside it.
    before = dict(values)
    versions = {name: x._version for name, x in values.items() if not x.is_inference()}
    return lambda: {
        *(name for name, x in values.items() if before.get(name) is not x),
        *(name for name, version in versions.items() if before[name]._version != version),
    }


def changed_field(name: str, checks: Checks) -> str:
    return (
        f"{checks.name('step')} changes {name}, which the simulation would not see. Return it as "
        "it was given, and act through control(), as with xfrc_applied or mocap_pos."
    )
