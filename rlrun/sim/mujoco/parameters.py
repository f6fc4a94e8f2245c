"""The physical parameters of a MuJoCo model that can be drawn anew for each episode."""

import operator
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rlrun.core.seeds import derive_seed
from rlrun.sim.mujoco import actuators, contacts


class Parameter(NamedTuple):
    kind: str  # of the parts that can each have a factor of their own
    # Each of these fields is multiplied by the factor to this power, which may vary by entry.
    powers: Callable[[Any], Mapping[str, np.ndarray | int]]
    can_matter: Callable[[Any], bool] = lambda _: True


def _friction_powers(model: Any) -> dict[str, int]:
    # However MuJoCo combines the coefficients of two geoms, scaling both scales the result.
    powers = {"geom_friction": 1, "pair_friction": 1, "flex_friction": 1}
    is_overridden = model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE
    return powers | {"opt.o_friction": 1} if is_overridden else powers


def _linear_in(fields: str) -> Callable[[Any], dict[str, int]]:
    return lambda _: dict.fromkeys(fields.split(), 1)


_DAMPING = "dof_damping dof_dampingpoly actuator_damping actuator_dampingpoly"
PARAMETERS = {
    "mass": Parameter("body", _linear_in("body_mass body_inertia"), lambda model: model.nv > 0),
    "friction": Parameter("geom", _friction_powers, contacts.has_frictional_contact),
    "motor_strength": Parameter("actuator", actuators.force_powers, actuators.has_scalable_force),
    "damping": Parameter("joint", _linear_in(_DAMPING)),
    "armature": Parameter("joint", _linear_in("dof_armature actuator_armature")),
    "friction_loss": Parameter("joint", _linear_in("dof_frictionloss")),
    "kp": Parameter("actuator", actuators.stiffness_powers),
    "kv": Parameter("actuator", actuators.damping_powers),
}
# A Gymnasium env may set its own physics, and rlrun recognizes that only for these.
OF_GYMNASIUM_ENVS = ("mass", "friction", "motor_strength")
_DYNAMICS = re.compile(
    r"(body|jnt|dof|geom|site|pair|exclude|eq|tendon|wrap|actuator|sensor|flex|hfield)_"
    r"(?!rgba|matid|group|user|pathadr)|qpos|key_qpos|mesh_vert$"
)


def parameters_of(model: Any, names: Iterable[str] = OF_GYMNASIUM_ENVS) -> tuple[str, ...]:
    """Those that would change something in this model."""
    return tuple(x for x in names if PARAMETERS[x].can_matter(model) and powers_of(model, x))


def powers_of(model: Any, parameter: str) -> dict[str, np.ndarray]:
    """For each field that the parameter's factor changes, the factor's power for each entry."""
    return {
        field: power * (field_of(model, field) != 0)
        for field, power in PARAMETERS[parameter].powers(model).items()
        if np.any(power * field_of(model, field))
    }


def field_of(model: Any, name: str) -> np.ndarray:
    """The model's own array, for a name such as `body_mass` or `opt.o_friction`."""
    return operator.attrgetter(name)(model)


def fingerprint(model: Any) -> int:
    """A checksum of what decides how a model moves. Its looks and its memory are no part of it."""
    checksum = zlib.crc32(repr(model.opt).encode())
    for name in filter(_DYNAMICS.match, dir(model)):
        checksum = zlib.crc32(field_of(model, name).tobytes(), checksum)
    return checksum


def draw_factors(ranges: Mapping[str, np.ndarray], env: int, episode_seed: int) -> dict[str, float]:
    return {
        name: np.random.default_rng(derive_seed(episode_seed, name)).uniform(*bounds[:, env])
        for name, bounds in ranges.items()
    }


class Scaling:
    """Applies factors to the values that a model has now. `mj_setConst` has to follow."""

    def __init__(self, model: Any, parameters: Iterable[str]) -> None:
        self._powers = {parameter: powers_of(model, parameter) for parameter in parameters}
        self._nominal = {
            field: field_of(model, field).copy()
            for powers in self._powers.values()
            for field in powers
        } | actuators.with_peak_forces_stated(model)

    def fields(self, factors: Mapping[str, float]) -> dict[str, np.ndarray]:
        """The new values of the fields that change."""
        values = dict(self._nominal)
        for parameter, powers in self._powers.items():
            for field, power in powers.items():
                values[field] = values[field] * factors[parameter] ** power
        return values


class ScalableModel:
    """Scales a model in place, and undoes that."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._workspace = mujoco.MjData(model)
        self._scaled: dict[str, np.ndarray] = {}
        self._unscaled: dict[str, np.ndarray] = {}

    def scale(self, factors: Mapping[str, float]) -> None:
        self._scaled = Scaling(self.model, factors).fields(factors)
        self._unscaled = {field: field_of(self.model, field).copy() for field in self._scaled}
        self._write(self._scaled)

    def unscale(self) -> None:
        """An entry that the env has overwritten since `scale` keeps its new value."""
        restored = {}
        for field, scaled in self._scaled.items():
            present = field_of(self.model, field)
            restored[field] = np.where(present == scaled, self._unscaled[field], present)
        self._write(restored)
        self._scaled = {}

    def _write(self, fields: Mapping[str, np.ndarray]) -> None:
        for field, values in fields.items():
            field_of(self.model, field)[:] = values
        if "body_mass" in fields:
            # mj_setConst also recomputes the anchors of welds, which an env may have moved.
            anchors = self.model.eq_data.copy()
            mujoco.mj_setConst(self.model, self._workspace)
            self.model.eq_data[:] = anchors
