"""Adds a sensor for each entry of a task's `contacts`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.contacts import possible_contacts
from rlrun.sim.mujoco.names import names_of, suggestions

Contacts = Mapping[str, str | tuple[str, str]]

_FORCE, _NET_FORCE = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3


class _Part(NamedTuple):
    type: Any
    name: str
    geoms: np.ndarray


def add_contact_sensors(spec: Any, model: Any, contacts: Contacts, task_name: str) -> None:
    """`model` is the spec as it compiles without them."""
    if not isinstance(contacts, Mapping):
        raise UsageError(f'{task_name}.contacts must be a dict, such as {{"step": "foot"}}.')
    if not contacts:
        return
    pairs = possible_contacts(model)
    pairs = np.hstack([pairs, pairs[::-1]])
    for name, given in contacts.items():
        label = f"{task_name}.contacts has {name}"
        names = [*given] if isinstance(given, tuple | list) else [given]
        if len(names) not in (1, 2) or not all(isinstance(each, str) for each in names):
            raise UsageError(f"{label}, which must name one geom or body, or two.")
        if name in names_of(model, "sensor"):
            raise UsageError(f"{label}, but its model already has a sensor of that name.")
        parts = [_part(model, each, pairs, label) for each in names]
        fits = [np.isin(geoms, part.geoms) for geoms, part in zip(pairs, parts, strict=False)]
        if not (np.all(fits, axis=0).any() or model.nflex):
            raise UsageError(
                f"{label}, but {names[0]} can never touch {[*names, 'anything'][1]}. A body stands "
                "for its own geoms alone. Check their `contype` and `conaffinity`."
            )
        # MuJoCo gives the force that its object exerts on its reference.
        sensor = spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=[_FORCE, _NET_FORCE, 1]
        )
        sensor.reftype, sensor.refname, _ = parts[0]
        for other in parts[1:]:
            sensor.objtype, sensor.objname, _ = other


def _part(model: Any, name: str, pairs: np.ndarray, label: str) -> _Part:
    """A geom goes before a body of the same name, unless it is only for show."""
    geoms, bodies = names_of(model, "geom"), names_of(model, "body")
    if name in geoms and (geoms.index(name) in pairs or name not in bodies):
        return _Part(mujoco.mjtObj.mjOBJ_GEOM, name, np.array([geoms.index(name)]))
    if name in bodies:
        own = np.flatnonzero(model.geom_bodyid == bodies.index(name))
        return _Part(mujoco.mjtObj.mjOBJ_BODY, name, own)
    raise UsageError(
        f"{label}, but its model has no geom or body named {name}. "
        f"{suggestions(str(name), geoms + bodies)}"
    )
