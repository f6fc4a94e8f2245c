"""The physical parameters of a MuJoCo model that can be drawn anew for each episode."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rlrun.core.seeds import derive_seed
from rlrun.sim.mujoco import actuators, contacts


class _Parameter(NamedTuple):
    has_effect: Callable[[Any], bool]
    # Each of these fields is multiplied by the factor to this power, which may vary by entry.
    powers: Callable[[Any], Mapping[str, np.ndarray | int]]


def _friction_powers(model: Any) -> dict[str, int]:
    # However MuJoCo combines the coefficients of two geoms, scaling both scales the result.
    powers = {"geom_friction": 1, "pair_friction": 1, "flex_friction": 1}
    is_overridden = model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE
    return powers | {"opt.o_friction": 1} if is_overridden else powers


_PARAMETERS = {
    "mass": _Parameter(lambda model: model.nv > 0, lambda _: {"body_mass": 1, "body_inertia": 1}),
    "friction": _Parameter(contacts.has_frictional_contact, _friction_powers),
    "motor_strength": _Parameter(actuators.has_scalable_force, actuators.force_powers),
}


def parameters_of(model: Any) -> tuple[str, ...]:
    return tuple(name for name, parameter in _PARAMETERS.items() if parameter.has_effect(model))


def field_of(model: Any, name: str) -> np.ndarray:
    """The model's own array, for a name such as `body_mass` or `opt.o_friction`."""
    return operator.attrgetter(name)(model)


def draw_factors(ranges: Mapping[str, np.ndarray], env: int, episode_seed: int) -> dict[str, float]:
    return {
        name: np.random.default_rng(derive_seed(episode_seed, name)).uniform(*bounds[:, env])
        for name, bounds in ranges.items()
    }


class Scaling:
    """Applies factors to the values that a model has now. `mj_setConst` has to follow."""

    def __init__(self, model: Any, parameters: Iterable[str]) -> None:
        self._powers = {
            parameter: {
                field: power
                for field, power in _PARAMETERS[parameter].powers(model).items()
                if np.any(power * field_of(model, field))
            }
            for parameter in parameters
        }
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
