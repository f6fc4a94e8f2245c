"""Runs an exported quadruped in plain MuJoCo, as its robot would: python walk.py ONNX ROBOT.xml

The physics takes 1 ms steps, and sensors and servos are each 8 ms late. It imports no rlrun.
"""

import sys
from collections import deque

import mujoco
import numpy as np
import onnxruntime

PERIOD, DELAY = 20, 8  # ms
GAIT_FREQUENCY = 2.5
COMMANDS = [(0, 0, 0), (0.8, 0, 0), (0.4, 0, 0.8), (0, 0.4, 0), (-0.6, 0, 0)]  # for 4 s each

session = onnxruntime.InferenceSession(sys.argv[1])
spec = mujoco.MjSpec.from_file(sys.argv[2])
spec.option.timestep = 0.001
spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), conaffinity=1)
model = spec.compile()
data = mujoco.MjData(model)
mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
stance = data.qpos[7:].copy()  # this model's joints and servos are in the policy's order


def in_trunk_frame(vector):
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, data.qpos[3:7])
    return vector @ rotation.reshape(3, 3)


def sense():
    return {
        "gravity": in_trunk_frame(np.array([0, 0, -1])),
        "gyro": data.qvel[3:6].copy(),
        "joint_pos": data.qpos[7:] - stance,
        "joint_vel": data.qvel[6:].copy(),
    }


readings, targets = deque([sense()], DELAY + 1), deque([stance], DELAY + 1)
state = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)  # zeros count as a reset
errors = []
for ms in range(4000 * len(COMMANDS)):
    command = COMMANDS[ms // 4000]
    readings.append(sense())
    if ms % PERIOD == 0:
        phase = 2 * np.pi * GAIT_FREQUENCY * ms / 1000
        clock = (np.sin(phase), np.cos(phase)) if any(command) else (0, 0)
        seen = readings[0] | {"clock": clock, "command": command}
        inputs = {f"obs.{name}": np.float32([value]) for name, value in seen.items()}
        action, state = session.run(None, inputs | {"reset": np.array([False]), "state": state})
    targets.append(stance + action[0])
    data.ctrl = targets[0]
    mujoco.mj_step(model, data)
    errors.append(np.linalg.norm(in_trunk_frame(data.qvel[:3])[:2] - command[:2]))
    if readings[-1]["gravity"][2] > -0.6 or data.qpos[2] < 0.15:
        sys.exit(f"It fell after {data.time:.1f} s.")
print(f"It stayed up for {data.time:.0f} s, with a mean speed error of {np.mean(errors):.3f} m/s.")
