"""Finds the legs of any quadruped from its geometry, and fits its model out for the task."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import mujoco
import numpy as np

from rlrun.errors import UsageError
from rlrun.sim.mujoco.names import names_of, suggestions
from rlrun.sim.mujoco.robot import compiled
from rlrun.sim.mujoco.servos import driven_joint, servo_gains, use_servos

from .floor import can_collide, put_on_floor

LEGS = ("FL", "FR", "RL", "RR")
TIMESTEP = 0.005
# A 12 kg robot that stands 0.3 m high walks well with a kp of 35.
_KP_PER_MASS_AND_HEIGHT, _KV_PER_KP = 9.5, 0.02
_STANDING_KEYFRAMES = ("stand", "standing", "stand_up", "home")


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


def fit_out(spec: Any, keyframe: str | None, kp: float | None, kv: float | None) -> Anatomy:
    """Give it a floor, position servos, and sensors at its feet, which alone still collide."""
    model = compiled(spec, "The quadruped")
    base, actuators = _base(model), _actuators_by_joint(model)
    data = _standing(model, base, keyframe)
    legs = _legs(model, data, base, list(actuators))
    joints = [joint for leg in legs for joint in leg]
    ordered = [actuators[joint] for joint in joints]
    ends = [_lowest_end(model, data, model.jnt_bodyid[leg[-1]]) for leg in legs]

    stance, trunk_z = data.qpos.copy(), model.jnt_qposadr[base] + 2
    height = stance[trunk_z] - min(end.point[2] - end.radius for end in ends)
    floor = put_on_floor(spec, model, data, [end.geom for end in ends])
    stance[trunk_z] = floor + height
    for sensor in spec.sensors:  # a published model's would only cost time
        spec.delete(sensor)
    for name, end in zip(LEGS, ends, strict=True):
        _add_foot_sensors(spec, model, data, name, end)

    usual_kp = _KP_PER_MASS_AND_HEIGHT * model.body_subtreemass[model.jnt_bodyid[base]] * height
    by_gains = defaultdict(list)  # since each call of `use_servos` compiles the model
    for actuator in ordered:
        own_kp, own_kv = servo_gains(model, actuator) or (kp or usual_kp, None)
        usual_kv = _KV_PER_KP * (kp or own_kp) if own_kv is None else own_kv
        by_gains[kp or own_kp, usual_kv if kv is None else kv].append(actuator)
    for (stiffness, damping), alike in by_gains.items():
        use_servos(spec, stiffness, damping, *alike)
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


def _standing(model: Any, base: int, keyframe: str | None) -> Any:
    """In its standing keyframe, turned to face along x."""
    names, data = names_of(model, "key"), mujoco.MjData(model)
    if not names:
        raise _refusal("has no keyframe")
    quats = model.key_qpos[:, model.jnt_qposadr[base] + 3 :][:, :4] ** 2
    is_level = quats[:, 1:3].sum(1) <= 0.01 * quats.sum(1)
    if keyframe is None:
        plain = [name.rpartition("/")[2].lower() for name in names]  # without an attached prefix
        usual = [plain.index(name) for name in _STANDING_KEYFRAMES if name in plain]
        found = usual[:1] or np.flatnonzero(is_level | (len(names) == 1)).tolist()
    else:
        found = [number for number, name in enumerate(names) if name == keyframe]
    if len(found) != 1:
        raise UsageError(
            f"Say in which keyframe this model stands, as +env.kwargs.standing=NAME. "
            f"{suggestions(str(keyframe or 'stand'), names)}"
        )
    if not is_level[found[0]]:
        raise _refusal(f"is tilted in its keyframe {names[found[0]] or found[0]}")
    mujoco.mj_resetDataKeyframe(model, data, found[0])
    data.joint(base).qpos[3:] = 1, 0, 0, 0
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
    ends = [
        _end_of(model, data, int(geom)) for geom in np.flatnonzero(is_below & can_collide(model))
    ]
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
