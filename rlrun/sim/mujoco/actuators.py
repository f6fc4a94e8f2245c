"""Which numbers in a MuJoCo model set the force of its actuators.

Each table gives the power of a factor that makes the force that many times larger at every state
and command. The gear cannot do this in general, since it also scales the length that a servo
compares with its set-point.
"""

from typing import Any

import mujoco
import numpy as np

# By column, for each type of gain, bias and dynamics. The types are named as in MuJoCo's enums.
_GAIN_POWERS = {
    "FIXED": {0: 1},
    "AFFINE": {0: 1, 1: 1, 2: 1},
    "MUSCLE": {2: 1},  # the peak force
    "SO3": {0: 1},
    "PID": {0: 1},  # ki, while kp and kv are in the bias
    # A DC motor acts as that many in parallel: less resistance, and a stronger controller,
    "DCMOTOR": {0: -1, 4: 1, 5: 1, 6: 1},
}
_BIAS_POWERS = {
    "NONE": {},
    "AFFINE": {0: 1, 1: 1, 2: 1},
    "MUSCLE": {2: 1},
    "SO3": {0: 1, 1: 1, 2: 1},
    "DCMOTOR": {0: 1, 3: 1, 4: 1},  # more cogging and friction,
}
_DYNAMICS_POWERS = {
    "DCMOTOR": {1: 1, 2: -1, 3: 1, 5: 1, 6: 1},  # and more current, cooling and bristle stiffness
}

_ACTUATOR_SENSORS = [
    mujoco.mjtSensor.mjSENS_ACTUATORPOS,
    mujoco.mjtSensor.mjSENS_ACTUATORVEL,
    mujoco.mjtSensor.mjSENS_ACTUATORFRC,
]


def has_scalable_force(model: Any) -> bool:
    """Whether some actuator can exert a force, and a factor would reach all that they exert."""
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_ACTUATION:
        return False
    enabled = [
        actuator
        for actuator, group in enumerate(model.actuator_group.tolist())
        if not (0 <= group <= 30 and model.opt.disableactuator >> group & 1)
    ]
    return all(_is_scalable(model, actuator) for actuator in enabled) and any(
        _exerts_force(model, actuator) for actuator in enabled
    )


def force_powers(model: Any) -> dict[str, np.ndarray]:
    """For each field of the model that sets a force, the factor's power for each entry."""
    names = ("gear", "forcerange", "gainprm", "biasprm", "dynprm")
    powers = {name: np.zeros_like(getattr(model, f"actuator_{name}")) for name in names}
    for actuator, is_plain in enumerate(_plain_motors(model)):
        if is_plain:
            powers["gear"][_first_output(model, actuator)] = 1
        elif _is_scalable(model, actuator):
            powers["forcerange"][actuator] = 1
            for name, columns in _column_powers(model, actuator).items():
                powers[name][actuator, list(columns)] = list(columns.values())
    limits = [name for name in ("jnt_actfrcrange", "tendon_actfrcrange") if hasattr(model, name)]
    return {f"actuator_{name}": power for name, power in powers.items()} | {
        name: np.ones_like(getattr(model, name)) for name in limits
    }


def stiffness_powers(model: Any) -> dict[str, np.ndarray]:
    """Like `force_powers`, for only the part of a servo's force that its position error makes."""
    return _servo_powers(model, column=1)


def damping_powers(model: Any) -> dict[str, np.ndarray]:
    """The same for the part that its speed, or the error of that, makes."""
    return _servo_powers(model, column=2)


def _servo_powers(model: Any, column: int) -> dict[str, np.ndarray]:
    gain, bias = np.zeros_like(model.actuator_gainprm), np.zeros_like(model.actuator_biasprm)
    for actuator, terms in enumerate(model.actuator_biasprm[:, :3]):
        gain_type, bias_type, _ = _types(model, actuator)
        if (
            gain_type in ("FIXED", "SO3", "PID")
            and bias_type in ("AFFINE", "SO3")
            and terms[column]
        ):
            bias[actuator, column] = 1
            # For the set-point to stay, the command's gain follows the term that it balances.
            if gain_type != "PID" and column == (1 if terms[1] else 2):
                gain[actuator, 0] = bias[actuator, 0] = 1
    return {"actuator_gainprm": gain, "actuator_biasprm": bias}


def with_peak_forces_stated(model: Any) -> dict[str, np.ndarray]:
    """The gain and bias parameters, with each muscle's peak force written out.

    Left unstated, MuJoCo works it out from the inertia, so a heavier model would be stronger.
    """
    fields = {}
    for name, types, muscle in (
        ("actuator_gainprm", model.actuator_gaintype, mujoco.mjtGain.mjGAIN_MUSCLE),
        ("actuator_biasprm", model.actuator_biastype, mujoco.mjtBias.mjBIAS_MUSCLE),
    ):
        values = getattr(model, name).copy()
        for actuator in np.flatnonzero((types == int(muscle)) & (values[:, 2] < 0)).tolist():
            acceleration = model.actuator_acc0[_first_output(model, actuator)]
            values[actuator, 2] = values[actuator, 3] / max(acceleration, mujoco.mjMINVAL)
            fields[name] = values
    return fields


def _plain_motors(model: Any) -> np.ndarray:
    """Which actuators are torque motors whose gear affects nothing but their force.

    Scaling their gain would round differently, and stored runs would not replay bit for bit.
    """
    joint, in_parent = mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT
    is_plain = (
        (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED))
        & (model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_NONE))
        & np.isin(model.actuator_trntype, [int(joint), int(in_parent)])
        & (model.actuator_plugin < 0)
    )
    # A rotor's inertia and damping reach the joint through the square of the gear.
    for name in ("actuator_armature", "actuator_damping", "actuator_dampingpoly"):
        if hasattr(model, name):
            is_plain[getattr(model, name).nonzero()[0]] = False
    is_sensed = np.isin(model.sensor_type, list(map(int, _ACTUATOR_SENSORS)))
    is_plain[model.sensor_objid[is_sensed]] = False
    return is_plain


def _is_scalable(model: Any, actuator: int) -> bool:
    """No number in the model sets the force of a plugin, a callback or a feedforward input."""
    gain, bias, _ = _types(model, actuator)
    if gain not in _GAIN_POWERS or bias not in _BIAS_POWERS or model.actuator_plugin[actuator] >= 0:
        return False
    if gain in ("PID", "DCMOTOR"):
        inputs = getattr(mujoco, "mjtCtrlInput", None)  # before it, DC motors had other columns
        return inputs is not None and not model.actuator_ctrlspec[actuator] & inputs.mjINPUT_FF
    return True


def _exerts_force(model: Any, actuator: int) -> bool:
    # Adhesion is the one transmission without a gear.
    is_adhesion = model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_BODY)
    is_connected = is_adhesion or model.actuator_gear[_first_output(model, actuator)].any()
    return bool(is_connected) and any(
        getattr(model, f"actuator_{name}")[actuator, list(columns)].any()
        for name, columns in _column_powers(model, actuator).items()
    )


def _column_powers(model: Any, actuator: int) -> dict[str, dict[int, int]]:
    gain, bias, dynamics = _types(model, actuator)
    return {
        "gainprm": _GAIN_POWERS[gain],
        "biasprm": _BIAS_POWERS[bias],
        "dynprm": _DYNAMICS_POWERS.get(dynamics, {}),
    }


def _types(model: Any, actuator: int) -> tuple[str, str, str]:
    return (
        mujoco.mjtGain(model.actuator_gaintype[actuator]).name.removeprefix("mjGAIN_"),
        mujoco.mjtBias(model.actuator_biastype[actuator]).name.removeprefix("mjBIAS_"),
        mujoco.mjtDyn(model.actuator_dyntype[actuator]).name.removeprefix("mjDYN_"),
    )


def _first_output(model: Any, actuator: int) -> int:
    """Its row in the fields that have one per output. An orientation servo has three."""
    return int(model.actuator_outadr[actuator]) if hasattr(model, "actuator_outadr") else actuator
