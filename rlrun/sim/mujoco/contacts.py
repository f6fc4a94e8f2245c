"""Tells what can touch in a MuJoCo model, and whether friction matters, by MuJoCo's own rules."""

from typing import Any

import mujoco
import numpy as np

_Disable = mujoco.mjtDisableBit


def has_frictional_contact(model: Any) -> bool:
    if model.opt.disableflags & (int(_Disable.mjDSBL_CONTACT) | int(_Disable.mjDSBL_CONSTRAINT)):
        return False
    collides = (model.flex_contype | model.flex_conaffinity) != 0
    if collides.any():
        return True  # a deformable body may touch anything, and itself
    return bool(possible_contacts(model, with_friction=True).size)


def possible_contacts(model: Any, with_friction: bool = False) -> np.ndarray:
    """The geoms that might touch, as [2, pairs]."""
    first, second, dimensions, friction = map(
        np.concatenate, zip(_listed_pairs(model), _automatic_pairs(model), strict=True)
    )
    if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE:
        friction = model.opt.o_friction.max()
    counts = (dimensions > 1) & (friction > 0) | (not with_friction)
    return np.stack([first, second])[:, counts & _can_meet(model, first, second)]


def _listed_pairs(model: Any) -> tuple[np.ndarray, ...]:
    """The two geoms, the contact's dimensions and its largest coefficient, for each pair."""
    return model.pair_geom1, model.pair_geom2, model.pair_dim, model.pair_friction.max(1)


def _automatic_pairs(model: Any) -> tuple[np.ndarray, ...]:
    """The same for the pairs that pass MuJoCo's filters."""
    matches = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    matches |= matches.T
    matches[model.pair_geom1, model.pair_geom2] = False
    matches[model.pair_geom2, model.pair_geom1] = False
    pairs = np.stack(np.triu(matches, 1).nonzero())

    bodies = np.sort(model.geom_bodyid[pairs], axis=0)
    passes = ~np.isin((bodies[0] << 16) + bodies[1], model.exclude_signature)
    if not model.opt.disableflags & _Disable.mjDSBL_FILTERPARENT:
        welds = model.body_weldid[bodies]
        parents = model.body_weldid[model.body_parentid[welds]]
        passes &= ~((welds == parents[::-1]).any(0) & welds.all(0))
    pairs = pairs[:, passes]

    # The geom with the higher priority sets the contact's parameters. Equals share that.
    priorities = model.geom_priority[pairs]
    deciding = np.where(priorities == priorities.max(0), pairs, pairs[::-1])
    takes_larger = getattr(model.opt, "fricmix", 0) == 0  # the other rules give 0 if either is 0
    frictions = model.geom_friction[deciding]
    friction = frictions.max(0) if takes_larger else frictions.min(0)
    return *pairs, model.geom_condim[deciding].max(0), friction.max(1)


def _can_meet(model: Any, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether one geom of each pair can move against the other, and might come near enough."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    centres, radii = np.zeros((model.ngeom, 3)), np.zeros(model.ngeom)
    for geom in range(model.ngeom):
        centres[geom], radii[geom] = _reach(model, data, geom)

    offsets = centres[second] - centres[first]
    distances = np.linalg.norm(offsets, axis=1)
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    normals = data.geom_xmat.reshape(-1, 3, 3)[:, :, 2]
    for geoms, sign in ((first, 1), (second, -1)):
        distances = np.where(is_plane[geoms], sign * (offsets * normals[geoms]).sum(1), distances)
    margin = max(model.opt.o_margin, (model.pair_margin + model.pair_gap).max(initial=0))
    is_near = distances <= radii[first] + radii[second] + margin

    welds = model.body_weldid[model.geom_bodyid]
    moves = model.body_dofnum[welds] > 0
    return is_near & (welds[first] != welds[second]) & (moves[first] | moves[second])


def _reach(model: Any, data: Any, geom: int) -> tuple[np.ndarray, float]:
    """A sphere that holds the geom in every pose."""
    centre, body = data.geom_xpos[geom], model.geom_bodyid[geom]
    radius = model.geom_rbound[geom] + model.geom_margin[geom] + model.geom_gap[geom]
    while body:
        if model.body_mocapid[body] >= 0:
            return centre, np.inf
        for joint in reversed(model.body_jntadr[body] + np.arange(model.body_jntnum[body])):
            if mujoco.mjtJoint(model.jnt_type[joint]).name in ("mjJNT_FREE", "mjJNT_SLIDE"):
                return centre, np.inf
            radius += np.linalg.norm(centre - data.xanchor[joint])
            centre = data.xanchor[joint]
        body = model.body_parentid[body]
    return centre, radius
