"""Small MuJoCo tasks, each for one behaviour."""

from dataclasses import dataclass

import mujoco
import torch
from gymnasium.spaces import Box, Discrete

from rlrun.sim import MujocoTask, use_servos

# A servoed arm of two links beside a puck on the floor, with sensors of all three stages.
ARM = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="upper_link" pos="0 0 1">
      <joint name="shoulder" axis="0 1 0" damping="0.2" armature="0.01" frictionloss="0.01"/>
      <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.3" mass="1"/>
      <body name="lower_link" pos="0 0 -0.3">
        <joint name="elbow" axis="0 1 0" damping="0.1" armature="0.02"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.3" mass="0.5"/>
        <site name="tip" pos="0 0 -0.3"/>
      </body>
    </body>
    <body name="puck" pos="2 0 0.05">
      <freejoint name="slider"/>
      <geom name="ball" size="0.05" mass="2" priority="1"/>
    </body>
    <body name="marker" mocap="true"/>
  </worldbody>
  <actuator>
    <position name="second" joint="elbow" kp="10" kv="0.3" forcerange="-9 9"/>
    <position name="first" joint="shoulder" kp="20" kv="0.5" forcerange="-30 30"/>
  </actuator>
  <sensor>
    <framepos name="tip_position" objtype="site" objname="tip"/>
    <velocimeter name="tip_velocity" site="tip"/>
    <accelerometer name="tip_acceleration" site="tip"/>
  </sensor>
  <keyframe><key name="bent" qpos="0.3 0.6  2 0 0.05 1 0 0 0"/></keyframe>
</mujoco>
"""

# A mass on a rail, with no friction and no gravity along it.
SLED = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <body name="sled">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom size="0.1" mass="2"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="3" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def robot(name, more=""):
    return f"env=task env.target=robots:{name} {more}"


def unbounded(width):
    return Box(-torch.inf, torch.inf, (width,))


class Arm(MujocoTask):
    """Observes all of its state and sensors."""

    substeps, max_steps = 4, 6
    observation_space, action_space = unbounded(9 + 8 + 9), Box(-1, 1, (2,))

    def make_model(self):
        return mujoco.MjSpec.from_string(ARM)

    def start(self, random):
        qpos = self.keyframe("bent") + 0 * random.uniform(shape=(9,))
        qpos[:, self.columns("qpos", "shoulder")[0]] += random.uniform(-0.5, 0.5)
        return {"qpos": qpos, "qvel": random.uniform(-1, 1, (8,))}

    def step(self, state, action, random):
        height = self.sensor(state, "tip_position")[:, 2]
        return state, {"height": height, "effort": -action.square().sum(1)}, height > 9

    def observe(self, state):
        return torch.cat([state["qpos"], state["qvel"], state["sensordata"]], 1)


class Sled(MujocoTask):
    substeps, max_steps = 4, 50
    observation_space, action_space = unbounded(4), Box(-1, 1, (1,))
    xml = SLED

    def make_model(self):
        return mujoco.MjSpec.from_string(self.xml)

    def step(self, state, action, random):
        x = state["qpos"][:, 0]
        return state, -(x - 0.1).abs(), x > 99

    def observe(self, state):
        return torch.cat([state["qpos"], state["qvel"]], 1)


class SwitchedSled(Sled):
    action_space = Discrete(2)

    def control(self, state, action, random):
        return {"ctrl": action[:, None].float()}


class EvenSled(Sled):
    def start(self, random):
        return {"qpos": random.uniform(-0.5, 1, (2,))}  # so that the normalizer is not even

    def mirror_image(self, observation, action):
        return observation * observation.new_tensor([-1, 1, -1, 1]), -action


@dataclass
class TunedSled(Sled):
    stiffness: float = 40.0
    power: float = 1.0
    physical_parameters = ("stiffness", "power")

    def make_model(self):
        spec = super().make_model()
        use_servos(spec, self.stiffness, 4.0)
        return spec

    def control(self, state, action, random):
        return {"ctrl": (self.power * action[:, 0] + 0 * self.stiffness)[:, None]}


class Exploding(Sled):
    """The first world gets this force at its third step."""

    force = 1e30

    def start(self, random):
        return {"age": 0 * random.uniform()}

    def control(self, state, action, random):
        is_first = torch.ones_like(state["age"]).cumsum(0) == 1
        force = torch.where(is_first & (state["age"] == 2), self.force, 0.0)
        return {"ctrl": action, "qfrc_applied": force[:, None].expand(-1, 2)}

    def step(self, state, action, random):
        return state | {"age": state["age"] + 1}, {"alive": 1 + 0 * state["age"]}, state["age"] < 0


class Racing(Exploding):
    force = 1e8


class Undefined(Exploding):
    force = torch.nan


class Crowded(Sled):
    """A stack of boxes, with more contacts than its memory holds."""

    observation_space = unbounded(1)
    boxes = "".join(
        f'<body pos="0 0 {0.19 * n + 0.4}"><freejoint/><geom type="box" size=".1 .1 .1"/></body>'
        for n in range(6)
    )
    xml = SLED.replace("</worldbody>", f"{boxes}</worldbody>")

    def make_model(self):
        spec = super().make_model()
        spec.memory = 40_000
        return spec

    def start(self, random):
        qpos = self.keyframe()
        qpos[4::7] = 0.4
        return {"qpos": qpos}

    def observe(self, state):
        return state["qpos"][:, :1]


class Seeing(Arm):
    """Observes more fields, a contact, and a marker that it places."""

    fields = ("previous_qpos", "site_xpos", "cfrc_ext", "subtree_linvel", "xpos")
    contacts = {"resting": ("puck", "floor"), "held": "lower_link"}
    observation_space = unbounded(1 + 3 + 6 + 3 + 3 + 3 + 2)
    max_steps = 40

    def start(self, random):
        return {"mocap_pos": random.uniform(1, 2, (1, 3)), "qpos": self.keyframe("bent")}

    def observe(self, state):
        parts = [
            self.read(state, "previous_qpos", "elbow"),
            self.read(state, "site_xpos", "tip"),
            self.read(state, "cfrc_ext", "puck"),
            self.read(state, "subtree_linvel", "upper_link"),
            self.read(state, "xpos", "marker"),
            self.sensor(state, "resting"),
            torch.stack([self.touches(state, "resting"), self.touches(state, "held")], 1),
        ]
        return torch.cat(parts, 1)
