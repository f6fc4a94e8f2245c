import math

import pytest
import torch

from harness import Driver


def test_a_step_follows_the_equations():
    pole = Driver("+env.kwargs.disturbance=0", size=2)
    pole.reset()
    pole.env.state.tensors["angle"].copy_(torch.tensor([0.1, 0.26]))
    pole.env.state.tensors["velocity"].fill_(0.05)
    step = pole.step(-5.0)
    velocity = 0.05 + 0.1 * (4.9 * math.sin(0.1) - 0.2)
    angle = 0.1 + 0.1 * velocity
    assert step.obs["vector"][0].tolist() == pytest.approx([angle, velocity])
    fallen = step.final_obs["vector"][1, 0].item()
    assert step.reward.tolist() == pytest.approx([0.8 - angle, -1.2 - fallen])
    assert step.terminated.tolist() == [False, True]
    assert step.obs["vector"][1, 0].abs() <= math.radians(2)


def test_starts_fill_their_range():
    reach = Driver("", size=5000).reset()["vector"].abs().amax(0).rad2deg()
    assert reach.tolist() == pytest.approx([2, 0.3], rel=0.01)


def test_pushes_multiply_the_disturbance_of_one_env_in_twenty():
    velocities = []
    for pushes in ("false", "true"):
        pole = Driver(f"env.kwargs.pushes={pushes} env.kwargs.push_factor=30", size=8000)
        pole.reset()
        for key in ("angle", "velocity"):
            pole.env.state.tensors[key].zero_()
        velocities.append(pole.step().obs["vector"][:, 1])
    calm, pushed = velocities
    assert calm.std() == pytest.approx(0.1 * 0.005, rel=0.05)
    assert (pushed != calm).float().mean() == pytest.approx(0.05, abs=0.01)
    torch.testing.assert_close(pushed[pushed != calm], 30 * calm[pushed != calm])
