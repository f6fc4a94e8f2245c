"""PD control that runs inside the physics, at every substep."""

from typing import Any

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.names import matching, names_of, suggestions
from rlrun.sim.mujoco.robot import compiled


def use_servos(spec: Any, kp: float, kv: float, *names: str | int) -> None:
    """Turn a spec's named actuators, or all, into position servos with the same force limits.

    Their `ctrl` is then the joint's target, and their force `kp * (ctrl - qpos) - kv * qvel`.
    """
    model = compiled(spec, "The model")
    known = names_of(model, "actuator")
    for name in names or range(len(known)):
        numbers = matching(name, known) if isinstance(name, str) else [name]
        if not numbers:
            raise UsageError(f"The model has no actuator {name}. {suggestions(str(name), known)}")
        for number in numbers:
            if driven_joint(model, number) is None:
                label = known[number] or number
                raise UsageError(f"The actuator {label} drives no hinge or slide, as a servo must.")
            _make_servo(spec.actuators[number], kp, kv, _force_range(model, number))
    # An explicit integrator is unstable under the damping that a stiff servo needs.
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def driven_joint(model: Any, actuator: int) -> int | None:
    """The hinge or slide that it acts on, if it acts on one."""
    transmission = mujoco.mjtTrn(model.actuator_trntype[actuator]).name
    if transmission not in ("mjTRN_JOINT", "mjTRN_JOINTINPARENT"):
        return None
    joint = int(model.actuator_trnid[actuator, 0])
    is_scalar = mujoco.mjtJoint(model.jnt_type[joint]).name in ("mjJNT_HINGE", "mjJNT_SLIDE")
    return joint if is_scalar else None


def servo_gains(model: Any, actuator: int) -> tuple[float, float] | None:
    """`kp` and `kv` at the joint, if it is a position servo."""
    _, by_position, by_speed = model.actuator_biasprm[actuator, :3]
    if model.actuator_biastype[actuator] != mujoco.mjtBias.mjBIAS_AFFINE or by_position >= 0:
        return None
    leverage = model.actuator(actuator).gear.flat[0] ** 2
    return float(-by_position * leverage), float(-by_speed * leverage)


def _force_range(model: Any, number: int) -> np.ndarray | None:
    """At the joint. A motor's limit is most often written as a range of its commands."""
    actuator, ranges = model.actuator(number), []
    if actuator.forcelimited.any():
        ranges.append(actuator.forcerange.ravel())
    if actuator.ctrllimited.any() and actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
        ranges.append(actuator.gainprm[0] * actuator.ctrlrange.ravel())
    if not ranges:
        return None
    lows, highs = np.sort(actuator.gear.flat[0] * np.array(ranges)).T
    return np.array([lows.max(), highs.min()])


def _make_servo(actuator: Any, kp: float, kv: float, force_range: np.ndarray | None) -> None:
    actuator.gainprm[:], actuator.biasprm[:] = 0, 0
    actuator.set_to_position(kp=kp, kv=kv)
    # A rotor's inertia and damping reach the joint through the square of the gear.
    actuator.armature *= actuator.gear[0] ** 2
    actuator.damping[:] *= actuator.gear[0] ** 2
    actuator.gear[0], actuator.inheritrange = 1, 0
    actuator.ctrllimited, actuator.forcelimited = False, force_range is not None
    actuator.ctrlrange, actuator.forcerange = (0, 0), (0, 0) if force_range is None else force_range
