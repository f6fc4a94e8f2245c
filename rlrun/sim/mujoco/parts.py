"""Finds the parts of a model that a key such as `randomize.calf.mass` names."""

import re
from typing import Any

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.contacts import possible_contacts
from rlrun.sim.mujoco.names import matching, names_of, root_bodies, suggestions
from rlrun.sim.mujoco.parameters import PARAMETERS, powers_of

EACH, ROOT = "each", "root"
# These are amounts in a unit, where all other parameters are factors. They act on bodies.
AMOUNTS = {"com": "m", "push": "m/s"}


def parts_for(model: Any, key: str) -> np.ndarray:
    """The ids of the parts that each get a draw of their own. Only those that it would change."""
    pattern, _, parameter = key.rpartition(".")
    if parameter not in (*PARAMETERS, *AMOUNTS):
        raise UsageError(
            f"randomize.{key} cannot be: {parameter} is the task's own, and has no parts."
        )
    if parameter in AMOUNTS:
        kind, pattern = "body", pattern or ROOT
        changeable = np.flatnonzero((model.body_weldid != 0) & (model.body_mass > 0))
    else:
        kind, changeable = PARAMETERS[parameter].kind, _changeable(model, parameter)
    named = _named(model, kind, pattern, key)
    parts = np.intersect1d(named, changeable)
    if not parts.size:
        raise UsageError(
            f"randomize.{key} would change nothing: no such {kind} has any {parameter}."
        )
    if parameter == "friction":
        _check_decides_friction(model, parts, key)
    return parts


def owners(model: Any, kind: str, field: str) -> np.ndarray:
    """For each row of a field, the parts of this kind that it belongs to. -1 stands for none."""
    actuators = np.arange(len(model.actuator_trntype))
    match kind, field:
        case "geom", "pair_friction":
            return np.stack([model.pair_geom1, model.pair_geom2], 1)
        case "geom", "flex_friction":
            return np.full((model.nflex, 1), -1)
        case "geom", "opt.o_friction":
            return np.full((len(model.opt.o_friction), 1), -1)
        case "joint", _ if field.startswith("dof_"):
            return model.dof_jntid[:, None]
        case "joint", _:
            return _targets(model, "JOINT")[:, None]
        case _, "actuator_gear":
            return np.repeat(actuators, model.actuator_outnum)[:, None]
        case _, "jnt_actfrcrange":
            return np.where(
                _targets(model, "JOINT") == np.arange(model.njnt)[:, None], actuators, -1
            )
        case _, "tendon_actfrcrange":
            tendons = np.arange(model.ntendon)[:, None]
            return np.where(_targets(model, "TENDON") == tendons, actuators, -1)
    return np.arange(len(getattr(model, field)))[:, None]


def _changeable(model: Any, parameter: str) -> np.ndarray:
    if parameter == "friction":
        return possible_contacts(model, with_friction=True).ravel()
    kind, found = PARAMETERS[parameter].kind, []
    for field, power in powers_of(model, parameter).items():
        found += list(owners(model, kind, field)[power.reshape(len(power), -1).any(1)].flat)
    return np.array(found)


def _named(model: Any, kind: str, pattern: str, key: str) -> np.ndarray:
    """A geom or a joint also answers to its body's name, and an actuator to its joint's."""
    own, bodies = names_of(model, kind), names_of(model, "body")
    body_ids = {"body": range(model.nbody), "geom": model.geom_bodyid, "joint": model.jnt_bodyid}
    if kind == "actuator":
        joints = [*names_of(model, "joint"), ""]
        names = own + [joints[joint] for joint in _targets(model, "JOINT")]
    else:
        names = own + [bodies[body] for body in body_ids[kind]]
    found = matching(pattern, names)
    if not found and pattern == EACH:
        return np.arange(len(own))
    if not found and pattern == ROOT and kind in body_ids:
        return np.flatnonzero(np.isin(body_ids[kind], root_bodies(model)))
    # A command line's keys cannot hold a *, so a word stands for all the names that have it.
    word = re.compile(rf"(^|[\W_]){re.escape(pattern)}($|[\W_\d])")
    found = found or [number for number, name in enumerate(names) if word.search(name)]
    if not found:
        raise UsageError(
            f"randomize.{key} names no {kind} of the model. {suggestions(pattern, names)}"
        )
    return np.array(found) % len(own)


def _targets(model: Any, transmission: str) -> np.ndarray:
    """For each actuator, its joint or its tendon, or -1 if it drives another kind."""
    matches = [transmission in mujoco.mjtTrn(each).name for each in model.actuator_trntype]
    return np.where(matches, model.actuator_trnid[:, 0], -1).astype(int)


def _check_decides_friction(model: Any, geoms: np.ndarray, key: str) -> None:
    """A contact takes the friction of the geom with the higher priority, or else the larger."""
    pairs = possible_contacts(model, with_friction=True)
    is_named = np.isin(pairs, geoms)
    ours, theirs = np.where(is_named[0], pairs, pairs[::-1])[:, is_named[0] != is_named[1]]
    is_listed = np.isin([model.pair_geom1, model.pair_geom2], geoms).any()
    decides = model.geom_priority[ours] > model.geom_priority[theirs]
    if ours.size and not (decides.any() or is_listed):
        other = model.geom(theirs[0]).name or f"geom {theirs[0]}"
        raise UsageError(
            f"randomize.{key} would not set the friction of its contacts, since {other} has a say "
            "in it too. Give these geoms a higher `priority`, or use randomize.friction."
        )
