"""The quadrotor, against a MuJoCo model of it."""

import mujoco
import numpy as np
import pytest
import torch

import rlrun
from harness import Driver

CRAZYFLIE = """
<mujoco>
  <option timestep="0.0005" integrator="RK4"/>
  <worldbody>
    <body>
      <freejoint/>
      <inertial pos="0 0 0" mass="0.027" diaginertia="1.66e-5 1.66e-5 2.93e-5"/>
      <site name="front_left" pos="0.03253 0.03253 0"/>
      <site name="front_right" pos="0.03253 -0.03253 0"/>
      <site name="rear_right" pos="-0.03253 -0.03253 0"/>
      <site name="rear_left" pos="-0.03253 0.03253 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor site="front_left" gear="0 0 1 0 0 0.006"/>
    <motor site="front_right" gear="0 0 1 0 0 -0.006"/>
    <motor site="rear_right" gear="0 0 1 0 0 0.006"/>
    <motor site="rear_left" gear="0 0 1 0 0 -0.006"/>
  </actuator>
</mujoco>
"""


@pytest.mark.parametrize("seed", range(3))
def test_it_flies_as_a_rigid_body_with_lagging_rotors(seed):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(CRAZYFLIE))
    with Driver("env=quadrotor", size=1, seed=seed) as driver:
        driver.reset()
        state = driver.env.state.tensors

        def pose_and_speeds():
            return np.concatenate(
                [state[x][0] for x in ("position", "attitude", "velocity", "spin")]
            )

        data.qpos, data.qvel = np.split(pose_and_speeds(), [7])
        rotors = state["rotors"][0].double().numpy()
        for action in np.random.default_rng(seed).uniform(0.6, 0.7, (20, 4)):
            driver.step(action)
            for _ in range(40):
                rotors += 0.0005 / 0.05 * (action - rotors)
                data.ctrl = 0.15 * rotors**2
                mujoco.mj_step(model, data)
        # It takes one step for MuJoCo's forty.
        pose, speeds = np.split(pose_and_speeds(), [7])
        np.testing.assert_allclose(pose, data.qpos, atol=0.01)
        np.testing.assert_allclose(speeds, data.qvel, atol=0.02, rtol=0.06)


def test_drawn_parameters_reach_each_env():
    fixed = "+env.kwargs.throw_tilt=0 +env.kwargs.throw_spin=0 +env.kwargs.throw_speed=0"
    with Driver(f"env=quadrotor {fixed} +randomize.mass=0.5..2", size=3) as driver:
        driver.reset()
        state = driver.env.state.tensors
        state["rotors"].fill_(0.5)
        driver.step(0.5)
    masses = 4 * 0.15 * 0.25 / (state["velocity"][:, 2] / 0.02 + 9.81)
    assert len(masses.unique()) == 3 and torch.all((masses > 0.0135) & (masses < 0.054))


@pytest.mark.slow
def test_its_recipe_holds_the_position():
    assert rlrun.train("env=quadrotor seed=11 eval.episodes=300").summary["success_rate"] >= 0.95
