"""The fields of MuJoCo's data that a task can read and write. Both engines have all of these."""

from typing import NamedTuple

import mujoco

PREVIOUS = "previous_"  # before a field's name: its value before the step
ALWAYS_READ = ("qpos", "qvel", "sensordata")

_State, _Sensor = mujoco.mjtState, mujoco.mjtSensor
NONE, VELOCITY, ACCELERATION = (
    int(getattr(mujoco.mjtStage, f"mjSTAGE_{name}")) for name in ("NONE", "VEL", "ACC")
)


class Field(NamedTuple):
    kind: str | None  # of the objects whose names find its columns
    stage: int  # how far MuJoCo must compute, after a step or a reset, for it to be current
    sensor: int | None = None  # MuJoCo computes it only for a model with such a sensor


def _of(kind: str | None, stage: int, names: str, sensor: int | None = None) -> dict[str, Field]:
    return dict.fromkeys(names.split(), Field(kind, stage, sensor))


FIELDS = {
    **_of(None, NONE, "time act mocap_pos mocap_quat"),
    **_of("sensor", NONE, "sensordata"),  # each sensor has a stage of its own
    **_of("joint", NONE, "qpos qvel qfrc_applied"),
    **_of("joint", VELOCITY, "qfrc_bias qfrc_passive"),
    **_of("joint", ACCELERATION, "qacc qfrc_actuator qfrc_constraint"),
    **_of("body", NONE, "xfrc_applied"),
    **_of("body", VELOCITY, "xpos xquat xipos subtree_com cinert cvel"),
    **_of("body", VELOCITY, "subtree_linvel subtree_angmom", _Sensor.mjSENS_SUBTREELINVEL),
    **_of("body", ACCELERATION, "cacc cfrc_int cfrc_ext", _Sensor.mjSENS_FRAMELINACC),
    **_of("site", VELOCITY, "site_xpos"),
    **_of("geom", VELOCITY, "geom_xpos"),
    **_of("tendon", VELOCITY, "ten_length ten_velocity"),
    **_of("actuator", NONE, "ctrl"),
    **_of("actuator", VELOCITY, "actuator_length actuator_velocity"),
    **_of("actuator", ACCELERATION, "actuator_force"),
}

# What `start` and `control` may set, with each one's bit in MuJoCo's state, in the state's order.
PLACEMENTS, CONTROLS = (
    {name: int(getattr(_State, f"mjSTATE_{name.upper()}")) for name in names.split()}
    for names in (
        "qpos qvel act mocap_pos mocap_quat",
        "ctrl qfrc_applied xfrc_applied mocap_pos mocap_quat",
    )
)
