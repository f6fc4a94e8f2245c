"""Finds the legs of any quadruped from its geometry, and fits its model out for the task."""

import itertools
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.robot import compiled
from rlrun.sim.mujoco.servos import driven_joint, servo_gains, use_servos

LEGS = ("FL", "FR", "RL", "RR")
TIMESTEP = 0.005
# A 12 kg robot that stands 0.3 m high walks well with a kp of 35.
_KP_PER_MASS_AND_HEIGHT, _KV_PER_KP = 9.5, 0.02
_ALL_GROUPS = 2**31 - 1


class Anatomy(NamedTuple):
    """Legs go in the order of `LEGS`, and each one's joints from the trunk outward."""

    base: int  # the free joint
    joints: list[int]
    actuators: list[int]
    stance: np.ndarray  # a whole qpos, with the feet just on the floor
    # How each joint turns in the mirror image of its twin's motion. None if the sides differ.
    mirror_signs: np.ndarray | None
    height: float  # of the trunk above the floor
    foot_levels: list[float]  # the heights that the feet's sensors give on the floor


def fit_out(spec: Any, kp: float | None, kv: float | None) -> Anatomy:
    """Give it a floor, position servos, and sensors at its feet, which alone still collide."""
    model = compiled(spec, "The quadruped")
    base, actuators = _base(model), _actuators_by_joint(model)
    data = _standing(model, base)
    legs = _legs(model, data, base, list(actuators))
    joints = [joint for leg in legs for joint in leg]
    ordered = [actuators[joint] for joint in joints]
    ends = [_lowest_end(model, data, model.jnt_bodyid[leg[-1]]) for leg in legs]

    stance, trunk_z = data.qpos.copy(), model.jnt_qposadr[base] + 2
    height = stance[trunk_z] - min(end.point[2] - end.radius for end in ends)
    floor = _add_floor(spec, model, data, [end.geom for end in ends])
    stance[trunk_z] = floor + height
    for sensor in spec.sensors:  # a published model's would only cost time
        spec.delete(sensor)
    for name, end in zip(LEGS, ends, strict=True):
        _add_foot_sensors(spec, model, data, name, end)

    usual_kp = _KP_PER_MASS_AND_HEIGHT * model.body_subtreemass[model.jnt_bodyid[base]] * height
    for actuator in ordered:
        own_kp, own_kv = servo_gains(model, actuator) or (kp or usual_kp, None)
        usual_kv = _KV_PER_KP * (kp or own_kp) if own_kv is None else own_kv
        use_servos(spec, kp or own_kp, usual_kv if kv is None else kv, actuator)
    spec.option.timestep = TIMESTEP
    signs, levels = _mirror_signs(model, data, base, joints), [floor + end.radius for end in ends]
    return Anatomy(base, joints, ordered, stance, signs, float(height), levels)


class _End(NamedTuple):
    geom: int
    point: np.ndarray  # in the world
    radius: float  # how far below the point it reaches


def _refusal(problem: str) -> UsageError:
    return UsageError(
        f"This model {problem}. env=quadruped takes one with a free joint, four legs of three "
        "actuated hinges, and a keyframe in which it stands level, facing along x."
    )


def _base(model: Any) -> int:
    is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    free = np.flatnonzero(is_free & np.isin(model.jnt_bodyid, model.body_parentid))
    if len(free) != 1:
        raise _refusal(f"has {len(free)} free joints with limbs below them")
    return int(free[0])


def _actuators_by_joint(model: Any) -> dict[int, int]:
    joints = [driven_joint(model, actuator) for actuator in range(model.nactuator)]
    hinges = {
        joint: actuator
        for actuator, joint in enumerate(joints)
        if joint is not None and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE
    }
    if len(hinges) != 12 or len(joints) != 12:
        raise _refusal(f"has {len(joints)} actuators, on {len(hinges)} hinges")
    return hinges


def _standing(model: Any, base: int) -> Any:
    """In the keyframe whose name says so, or else in the first, turned to face along x."""
    if not model.nkey:
        raise _refusal("has no keyframe")
    names = [model.key(number).name.lower() for number in range(model.nkey)]
    standing = (n for word in ("stand", "home") for n, name in enumerate(names) if word in name)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, next(standing, 0))
    pose = data.joint(base).qpos
    if np.square(pose[4:6]).sum() > 0.01 * np.square(pose[3:]).sum():
        raise _refusal("is tilted in its keyframe")
    pose[3:] = 1, 0, 0, 0
    mujoco.mj_kinematics(model, data)
    return data


def _legs(model: Any, data: Any, base: int, hinges: list[int]) -> list[list[int]]:
    """MuJoCo numbers joints depth first, so those of a leg follow each other."""
    legs = np.reshape(sorted(hinges), (4, 3))
    chains = np.column_stack([np.full(4, model.jnt_bodyid[base]), model.jnt_bodyid[legs]])
    links = (link for chain in chains for link in itertools.pairwise(chain))
    if not all(_below(model, inner)[outer] for inner, outer in links):
        raise _refusal("does not have its hinges in four chains of three")
    hips = data.xanchor[legs].mean(1)
    x, y, _ = (hips - hips.mean(0)).T
    corners = 2 * (x < 0) + (y < 0)
    if sorted(corners) != [0, 1, 2, 3]:
        raise _refusal("does not have a leg at each corner")
    return legs[corners.argsort()].tolist()


def _below(model: Any, top: int) -> np.ndarray:
    """For each body, whether it is this one or hangs from it. A parent comes before its child."""
    is_below = np.arange(model.nbody) == top
    for body in range(top + 1, model.nbody):
        is_below[body] = is_below[model.body_parentid[body]]
    return is_below


def _lowest_end(model: Any, data: Any, shank: int) -> _End:
    """The foot: of the geoms that can collide from this body down, the one that reaches lowest."""
    is_below = _below(model, shank)[model.geom_bodyid]
    is_paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    collides = ((model.geom_contype | model.geom_conaffinity) != 0) | is_paired
    ends = [_end_of(model, data, int(geom)) for geom in np.flatnonzero(is_below & collides)]
    if not ends:
        raise _refusal(f"has no geom that collides on {model.body(shank).name or 'a lower leg'}")
    return min(ends, key=lambda end: end.point[2] - end.radius)


def _end_of(model: Any, data: Any, geom: int) -> _End:
    kind, (radius, half_length, _) = (
        mujoco.mjtGeom(model.geom_type[geom]).name,
        model.geom_size[geom],
    )
    axes = data.geom_xmat[geom].reshape(3, 3)
    down = -axes[2]  # in the geom's frame
    if kind in ("mjGEOM_SPHERE", "mjGEOM_CAPSULE"):
        point = np.array([0, 0, np.sign(down[2]) * half_length * (kind == "mjGEOM_CAPSULE")])
        return _End(geom, data.geom_xpos[geom] + axes @ point, radius)
    centre, half_sizes = model.geom_aabb[geom].reshape(2, 3)
    if kind == "mjGEOM_MESH":
        mesh = model.geom_dataid[geom]
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        point = points[(points @ down).argmax()]
    elif kind == "mjGEOM_ELLIPSOID":
        point = half_sizes**2 * down / np.linalg.norm(half_sizes * down)
    else:
        point = centre + np.sign(down.round(6)) * half_sizes
    return _End(geom, data.geom_xpos[geom] + axes @ point, 0.0)


def _add_floor(spec: Any, model: Any, data: Any, feet: list[int]) -> float:
    """Returns the floor's height. A model's own is kept."""
    moves = model.body_rootid[model.geom_bodyid] == model.body_rootid[model.geom_bodyid[feet[0]]]
    for number, geom in enumerate(spec.geoms):
        if moves[number] and number not in feet:
            geom.contype = geom.conaffinity = 0
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    for floor in np.flatnonzero(is_plane & (data.geom_xmat[:, 8] > 0.999)):
        for foot in feet:
            spec.geoms[floor].conaffinity |= int(model.geom_contype[foot])
            spec.geoms[floor].contype |= int(model.geom_conaffinity[foot])
        return float(data.geom_xpos[floor, 2])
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
    trunk = spec.bodies[model.body_rootid[model.geom_bodyid[feet[0]]]]
    trunk.add_light(mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM, pos=(0, 0, 3), diffuse=(0.3,) * 3)
    return 0.0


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


def _add_foot_sensors(spec: Any, model: Any, data: Any, leg: str, end: _End) -> None:
    body = model.geom_bodyid[end.geom]
    place = (end.point - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    site = spec.bodies[body].add_site(name=f"rlrun_{leg}", pos=place, fromto=[np.nan] * 6, group=5)
    for suffix, kind in (("position", "FRAMEPOS"), ("velocity", "FRAMELINVEL")):
        spec.add_sensor(
            name=f"{leg}_{suffix}",
            type=getattr(mujoco.mjtSensor, f"mjSENS_{kind}"),
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            objname=site.name,
        )


def _mirror_signs(model: Any, data: Any, base: int, joints: list[int]) -> np.ndarray | None:
    anchors = data.xanchor[joints] - data.xpos[model.jnt_bodyid[base]]
    axes, twins = data.xaxis[joints], np.arange(12).reshape(2, 2, 3)[:, ::-1].ravel()
    # A mirror flips the y of a point, but the x and z of an axis of rotation.
    signs = (axes * axes[twins] * (-1, 1, -1)).sum(1)
    is_even = np.allclose(anchors, anchors[twins] * (1, -1, 1), atol=0.02 * abs(anchors).max())
    return signs.round() if is_even and np.allclose(abs(signs), 1, atol=0.01) else None
