from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from harness import TINY, Driver, assert_same_run, shell

pytest.importorskip("mujoco.batch")

IDS = {
    "half_cheetah": "HalfCheetah-v5",
    "hopper": "Hopper-v5",
    "walker2d": "Walker2d-v5",
    "swimmer": "Swimmer-v5",
    "ant": "Ant-v5",
    "humanoid": "Humanoid-v5",
}


@pytest.mark.parametrize(("name", "twin"), IDS.items())
def test_whole_episodes_match_gymnasium(name, twin):
    theirs, endings = gymnasium.make(twin), 0
    theirs.action_space.seed(0)
    with Driver(f"env={name} env.workers=0", size=1) as ours:
        obs = ours.reset()
        observation, _ = theirs.reset(seed=ours.env.exchange.episode_seed(0))
        for _ in range(1001 if name in ("half_cheetah", "swimmer") else 300):
            np.testing.assert_array_equal(obs["vector"][0], np.float32(observation))
            action = theirs.action_space.sample()
            observation, reward, terminated, truncated, _ = theirs.step(action)
            step = ours.step(action)
            np.testing.assert_array_equal(step.final_obs["vector"][0], np.float32(observation))
            assert step.reward.item() == pytest.approx(reward, abs=1e-5)
            assert (step.terminated.item(), step.truncated.item()) == (terminated, truncated)
            obs = step.obs
            if terminated or truncated:
                endings += 1
                observation, _ = theirs.reset(seed=ours.env.exchange.episode_seed(0))
    assert endings


def test_finished_episodes_get_no_more_physics():
    driver, lengths = Driver("env=hopper", size=6, autoreset=False), torch.zeros(6)
    driver.reset()
    alive = torch.ones(6, dtype=torch.bool)
    for action in torch.rand(300, 6, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1:
        lengths += alive
        alive &= ~driver.step(action).done
    assert not alive.any() and len(lengths.unique()) > 1
    np.testing.assert_allclose(driver.env._sims.time, 0.008 * lengths, rtol=1e-5)


@pytest.mark.parametrize("parameter", ["mass", "friction", "motor_strength"])
def test_randomized_physics_is_the_same_in_the_batch_and_in_gymnasium(parameter):
    def trajectory(env, randomize):
        with Driver(f"{env} env.workers=0 {randomize}", size=2) as driver:
            driver.reset()
            return torch.stack([driver.step([0.03, -0.02, 0.1]).obs["vector"] for _ in range(60)])

    randomize = f"+randomize.{parameter}=0.2..0.6"
    batched = trajectory("env=hopper", randomize)
    torch.testing.assert_close(batched, trajectory("env=gym env.id=Hopper-v5", randomize))
    assert not batched.allclose(trajectory("env=hopper", ""), atol=1e-3)


def test_results_do_not_depend_on_the_number_of_threads(train):
    assert_same_run(*(train(f"env=hopper env.workers={threads}") for threads in (1, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("env", ["env=half_cheetah", "env=gym env.id=HalfCheetah-v5 env.workers=1"])
def test_only_real_warnings_are_shown_and_none_leaves_a_log_file(env):
    result = shell(f"train {TINY['ppo']} {env} +randomize.motor_strength=1e15 eval.episodes=1")
    assert "simulation is unstable" in result.err and "deprecated" not in result.out + result.err
    assert not list(Path().rglob("MUJOCO_LOG.TXT"))
