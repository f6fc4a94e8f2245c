"""The physical parameters of a MuJoCo model that can be drawn anew for each episode."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlrun.seeds import derive_seed

# Each parameter multiplies these fields of the model.
FIELDS = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction",),
    "motor_strength": ("actuator_gear",),
}


def parameters_of(model: Any) -> tuple[str, ...]:
    has_contacts = model.geom_contype.any() and model.geom_conaffinity.any()
    return tuple(name for name in FIELDS if name != "friction" or has_contacts)


class Randomizer:
    def __init__(self, model: Any, factors: Mapping[str, np.ndarray]) -> None:
        self._factors = factors
        self._nominal = {
            field: getattr(model, field).copy() for name in factors for field in FIELDS[name]
        }

    def apply(self, env: int, episode_seed: int, field_of: Callable[[str], np.ndarray]) -> None:
        """Write the episode's values into the arrays that `field_of` gives for this env."""
        for name, factors in self._factors.items():
            generator = np.random.default_rng(derive_seed(episode_seed, name))
            factor = generator.uniform(*factors[:, env])
            for field in FIELDS[name]:
                field_of(field)[:] = factor * self._nominal[field]
