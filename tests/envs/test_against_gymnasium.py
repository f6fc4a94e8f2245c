import gymnasium
import numpy as np
import pytest
import torch

from harness import Driver

TWINS = {
    "cartpole": "CartPole-v1",
    "pendulum": "Pendulum-v1",
    "acrobot": "Acrobot-v1",
    "mountain_car": "MountainCar-v0",
    "mountain_car_continuous": "MountainCarContinuous-v0",
}


def pumping(name, observation, space):
    """Mostly pushes along the motion, which reaches the goals and the walls."""
    along = {"acrobot": 5, "mountain_car": 1, "mountain_car_continuous": 1, "pendulum": 2}.get(name)
    if along is None or space.np_random.random() < 0.1:
        return space.sample()
    sign = 1 if observation[along] > 0 else -1
    return sign + 1 if space.shape == () else sign * space.high


@pytest.mark.parametrize(("name", "twin"), TWINS.items())
def test_each_step_matches(name, twin):
    theirs, ours = gymnasium.make(twin), Driver(f"env={name}", size=1)
    theirs.action_space.seed(0)
    observation, _ = theirs.reset(seed=0)
    ours.reset()
    state, endings = ours.env.state.tensors, set()
    for _ in range(700):
        # Chaos would part the two in the end, so each step starts from Gymnasium's state.
        for tensor, value in zip(state.values(), theirs.unwrapped.state, strict=False):
            tensor.fill_(
                value
                if name != "pendulum" or tensor is state["spin"]
                else np.angle(np.exp(1j * value))
            )
        action = pumping(name, observation, theirs.action_space)
        observation, reward, terminated, truncated, _ = theirs.step(action)
        step = ours.step(action)
        np.testing.assert_allclose(step.final_obs["vector"][0], observation, atol=2e-5, rtol=2e-5)
        assert step.reward.item() == pytest.approx(reward, abs=1e-4)
        assert (step.terminated.item(), step.truncated.item()) == (terminated, truncated)
        if terminated or truncated:
            endings.add("terminated" if terminated else "truncated")
            observation, _ = theirs.reset()
    assert ("truncated" if name == "pendulum" else "terminated") in endings


@pytest.mark.parametrize(("name", "twin"), TWINS.items())
def test_spaces_limits_and_starts_match(name, twin):
    theirs, ours = gymnasium.make(twin), Driver(f"env={name}", size=2000)
    task = ours.env._task
    assert (task.observation_space, task.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert task.max_steps == theirs.spec.max_episode_steps
    starts = torch.tensor(np.stack([theirs.reset(seed=seed)[0] for seed in range(2000)]))
    levels = torch.tensor([0, 0.25, 0.5, 0.75, 1])
    difference = ours.reset()["vector"].quantile(levels, 0) - starts.quantile(levels, 0)
    assert (difference.abs() <= 0.06 * (starts.amax(0) - starts.amin(0))).all()
