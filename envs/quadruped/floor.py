"""Gives a robot a level floor that only its feet touch."""

from typing import Any

import mujoco
import numpy as np

from rlrun.errors import UsageError

_ALL_GROUPS = 2**31 - 1
_LEVEL = 1 - 1e-8  # the cosine of a slope of 0.14 mm in a metre
_SURFACE = "contype conaffinity condim priority friction solref solimp margin gap material rgba"
_PLANE, _BOX = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_BOX)


def put_on_floor(spec: Any, model: Any, data: Any, feet: list[int]) -> float:
    """Returns the floor's height. A model's own is kept, and a slab becomes endless."""
    trunk = model.body_rootid[model.geom_bodyid[feet[0]]]
    for number, geom in enumerate(spec.geoms):
        if model.body_rootid[model.geom_bodyid[number]] == trunk and number not in feet:
            geom.contype = geom.conaffinity = 0
    ground = _ground_below(model, data, data.xpos[trunk])
    if not ground:
        _add_floor(spec, spec.bodies[trunk])
        return 0.0
    own, floor = ground[0], spec.geoms[ground[0]]
    rises = data.geom_xmat[own, 6:]  # how far each of its axes points up
    is_slab = model.geom_type[own] == _BOX and abs(rises).max() > _LEVEL
    if len(ground) > 1 or not (is_slab or (model.geom_type[own] == _PLANE and rises[2] > _LEVEL)):
        names = ", ".join(model.geom(each).name or f"geom {each}" for each in ground)
        raise UsageError(
            f"This model stands on {names}. env=quadruped takes one level plane or box as its "
            "floor, or adds a floor if there is none."
        )
    for foot in feet:
        floor.conaffinity |= int(model.geom_contype[foot])
        floor.contype |= int(model.geom_conaffinity[foot])
    height = float(data.geom_xpos[own, 2] + is_slab * abs(rises) @ model.geom_size[own])
    if is_slab:
        plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 0.5))
        plane.pos, name = (0, 0, height), floor.name
        for setting in _SURFACE.split():
            setattr(plane, setting, getattr(floor, setting))
        spec.delete(floor)
        plane.name = name  # which explicit pairs go by
    return height


def _ground_below(model: Any, data: Any, point: np.ndarray) -> list[int]:
    """The fixed, solid geoms that face up or whose bounding boxes reach under this point."""
    axes = data.geom_xmat.reshape(-1, 3, 3)
    centres = data.geom_xpos + np.einsum("gij,gj->gi", axes, model.geom_aabb[:, :3])
    reach = np.einsum("gij,gj->gi", abs(axes), model.geom_aabb[:, 3:])
    is_below = (abs(centres - point) < reach)[:, :2].all(1) & ((centres - reach)[:, 2] < point[2])
    is_ground = np.where(model.geom_type == _PLANE, axes[:, 2, 2] > 0.5, is_below)
    is_fixed = model.body_dofnum[model.body_weldid[model.geom_bodyid]] == 0
    return np.flatnonzero(is_ground & is_fixed & can_collide(model)).tolist()


def can_collide(model: Any) -> np.ndarray:
    is_paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return ((model.geom_contype | model.geom_conaffinity) != 0) | is_paired


def _add_floor(spec: Any, trunk: Any) -> None:
    # Without the model's own default class, which was written for its robot.
    spec.worldbody.add_geom(
        name=None if spec.geom("floor") else "floor",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=(0, 0, 0.5),
        pos=(0, 0, 0),
        material=_add_scenery(spec),
        rgba=(1, 1, 1, 1),
        group=0,
        condim=3,
        contype=_ALL_GROUPS,
        conaffinity=_ALL_GROUPS,
    )
    trunk.add_light(mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, pos=(0, 0, 3), diffuse=(0.3,) * 3)


def _add_scenery(spec: Any) -> str:
    """Daylight, a sky, and tiles that show the robot's speed. Returns the floor's material."""
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = (0.55,) * 3, (0.35,) * 3
    spec.visual.quality.shadowsize = 1024  # halves the time of a video without a GPU
    kinds, patterns = mujoco.mjtTexture, mujoco.mjtBuiltin
    for name, kind, pattern, colours in (
        ("sky", kinds.mjTEXTURE_SKYBOX, patterns.mjBUILTIN_GRADIENT, [(0.7, 0.8, 0.95), (1, 1, 1)]),
        ("floor", kinds.mjTEXTURE_2D, patterns.mjBUILTIN_CHECKER, [(0.95,) * 3, (0.8, 0.83, 0.87)]),
    ):
        texture = spec.add_texture(name=f"rlrun_{name}", type=kind, builtin=pattern)
        texture.width, texture.height, (texture.rgb1, texture.rgb2) = 256, 256, colours
    material = spec.add_material(name="rlrun_floor", texuniform=True, texrepeat=(2, 2))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "rlrun_floor"
    return material.name
