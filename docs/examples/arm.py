"""An arm with three servos that reaches for a point above a table."""

import torch
from gymnasium.spaces import Box

from rlrun.sim import MujocoTask


class Arm(MujocoTask):
    model = "arm.xml"  # beside this file
    substeps = 4  # of 5 ms, so the policy runs at 50 Hz
    max_steps = 75
    fields = ("site_xpos",)  # more of MuJoCo's data
    contacts = {"crash": ("forearm", "table")}
    observation_space = Box(-torch.inf, torch.inf, (9,))
    action_space = Box(-1.2, 1.2, (3,))  # by default, an action is the model's ctrl

    def start(self, random):  # a row per env
        x, y, z = random.uniform(0.25, 0.45), random.uniform(-0.25, 0.25), random.uniform(0.1, 0.4)
        target = torch.stack([x, y, z], 1)
        return {"qpos": random.uniform(-0.3, 0.3, (3,)), "mocap_pos": target[:, None]}

    def step(self, state, action, random):  # after the physics
        distance, speed = self.way(state).norm(dim=1), state["qvel"].norm(dim=1)
        reward = {"near": 1.5 - (5 * distance).tanh(), "calm": -0.02 * speed}
        return state, reward, self.touches(state, "crash")

    def observe(self, state):
        return torch.cat([state["qpos"], state["qvel"], self.way(state)], 1)

    def way(self, state):
        return state["mocap_pos"][:, 0] - self.read(state, "site_xpos", "tip")

    def metrics(self, state):  # optional
        return {"success": self.way(state).norm(dim=1) < 0.02}

    def mirror_image(self, observation, action):  # optional
        signs = action.new_tensor([-1, 1, 1, -1, 1, 1, 1, -1, 1])
        return signs * observation, signs[:3] * action
