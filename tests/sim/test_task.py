import pytest
import torch

from harness import Driver, task
from rlrun.errors import UsageError


def test_a_parameter_is_drawn_per_env_and_per_episode():
    settings = "env=pendulum +env.kwargs.gravity=0 +randomize.motor_strength=0.5..1.5"
    driver = Driver(settings, size=2000)
    spin = driver.reset()["vector"][:, 2]

    def strength():
        nonlocal spin
        step = driver.step(0.01)
        gain, spin = step.final_obs["vector"][:, 2] - spin, step.obs["vector"][:, 2]
        return gain / (0.05 * 3 * 0.01)

    drawn = torch.stack([strength() for _ in range(201)])
    quartiles = drawn[0].quantile(torch.linspace(0, 1, 5)).tolist()
    assert quartiles == pytest.approx([0.5, 0.75, 1, 1.25, 1.5], abs=0.04)
    torch.testing.assert_close(drawn[199], drawn[0], atol=1e-3, rtol=0)
    assert (drawn[200] - drawn[0]).abs().mean() > 0.25


def test_a_reward_that_would_broadcast_is_refused(train):
    with pytest.raises(UsageError, match=r"Misbehaves.step\(\) must return the reward .* \[7, 1\]"):
        train(f"{task('Misbehaves')} +env.kwargs.sin=column")


@pytest.mark.parametrize("name", ["pole", "cartpole", "pendulum", "acrobot", "mountain_car"])
def test_pictures_follow_the_state(name):
    driver = Driver(f"env={name}", size=1)
    driver.reset()
    first = driver.env.render()
    for _ in range(5):
        driver.step(0)
    assert first.shape == (320, 480, 3) and (driver.env.render() != first).any()
