"""The locomotion tasks against Gymnasium's, and the runs that the first release made of them."""

import copy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from harness import ROOT, Driver, cli
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.runs.folder import Run

mujoco = pytest.importorskip("mujoco")

IDS = {
    "half_cheetah": "HalfCheetah-v5",
    "hopper": "Hopper-v5",
    "walker2d": "Walker2d-v5",
    "swimmer": "Swimmer-v5",
    "ant": "Ant-v5",
    "humanoid": "Humanoid-v5",
}
STORED = ROOT / "tests/data/locomotion_of_format_1"


def refreshing(env):
    """Gymnasium leaves forces and body speeds as they were within the last substep."""
    step = env._step_mujoco_simulation

    def refresh():
        mujoco.mj_forward(env.model, env.data)
        mujoco.mj_rnePostConstraint(env.model, env.data)

    env._step_mujoco_simulation = lambda *arguments: (step(*arguments), refresh())
    return refresh


def start_like(theirs, ours):
    theirs.reset(seed=0)
    state = ours.env.state.tensors
    theirs.unwrapped.set_state(state["qpos"][0].double().numpy(), state["qvel"][0].double().numpy())


@pytest.mark.parametrize(("name", "twin"), IDS.items())
def test_whole_episodes_match_gymnasium(name, twin):
    theirs, endings = gymnasium.make(twin), 0
    theirs.action_space.seed(0)
    refresh = refreshing(theirs.unwrapped)
    with Driver(f"env={name}", size=1) as ours:
        obs = ours.reset()
        assert ours.env.spec.dt == theirs.unwrapped.dt
        task = ours.env._task
        assert task.action_space == theirs.action_space
        assert task.observation_space == theirs.observation_space
        start_like(theirs, ours)
        for _ in range(1001 if name in ("half_cheetah", "swimmer") else 300):
            refresh()
            np.testing.assert_array_equal(obs["vector"][0], np.float32(theirs.unwrapped._get_obs()))
            action = theirs.action_space.sample()
            observation, reward, terminated, truncated, _ = theirs.step(action)
            step = ours.step(action)
            np.testing.assert_array_equal(step.final_obs["vector"][0], np.float32(observation))
            assert step.reward.item() == pytest.approx(reward, abs=5e-5)
            assert (step.terminated.item(), step.truncated.item()) == (terminated, truncated)
            obs = step.obs
            if terminated or truncated:
                endings += 1
                start_like(theirs, ours)
    assert endings


@pytest.mark.parametrize(("name", "twin"), IDS.items())
def test_episodes_start_as_widely_as_gymnasiums(name, twin):
    theirs = gymnasium.make(twin).unwrapped
    starts = np.stack([(theirs.reset(seed=seed), theirs.state_vector())[1] for seed in range(600)])
    with Driver(f"env={name}", size=600) as driver:
        driver.reset()
        ours = torch.cat([driver.env.state.tensors[x] for x in ("qpos", "qvel")], 1).numpy()
    np.testing.assert_allclose(ours.std(0), starts.std(0), rtol=0.15)
    assert (np.abs(ours.mean(0) - starts.mean(0)) < 0.25 * starts.std(0)).all()


@pytest.mark.parametrize("parameter", ["mass", "friction", "motor_strength"])
def test_randomized_physics_is_the_same_in_the_batch_and_in_gymnasium(parameter):
    def trajectory(env, randomize):
        with Driver(f"{env} +env.kwargs.reset_noise_scale=0 {randomize}", size=2) as driver:
            driver.reset()
            return torch.stack([driver.step([0.03, -0.02, 0.1]).obs["vector"] for _ in range(60)])

    randomize = f"+randomize.{parameter}=0.25"
    batched = trajectory("env=hopper", randomize)
    torch.testing.assert_close(
        batched, trajectory("env=gym env.id=Hopper-v5 env.workers=0", randomize)
    )
    assert not batched.allclose(trajectory("env=hopper", ""), atol=1e-3)


def test_a_setting_can_be_drawn_for_each_episode():
    with Driver("env=swimmer +env.draw.ctrl_cost_weight=100..200", size=20) as driver:
        driver.reset()
        weights = -driver.step(1).reward / 2
    assert 99 < weights.min() < 130 and 170 < weights.max() < 201


@pytest.mark.parametrize("name", ["hopper", "swimmer", "ant"])
def test_a_stored_run_scores_exports_and_goes_on_by_its_first_command(name):
    run = Run(shutil.copytree(STORED / name, Path("run")))
    steps, overrides = run.summary["steps"], (STORED / f"{name}.txt").read_text()
    assert cli("eval run --json").json()["step"] == steps
    assert "is finished" in "".join(cli(f"train {overrides} hydra.run.dir=run")[1:])
    assert cli("train -cd run -cn config hydra.run.dir=again").status == 0
    result = cli(f"resume run steps={2 * steps}")
    assert result.status == 0 and run.summary["steps"] >= 2 * steps, result.err
    assert "start again" not in result.out + result.err
    assert cli(f"resume run steps={4 * steps}").status == 0
    assert run.config.env.kind == "gym" if name == "ant" else not run.config.env.substep_lag


def test_a_stored_runs_episodes_go_on_as_they_did_in_its_release():
    """With their own masses, and their late actions blended."""
    checkpoint = load_checkpoint(STORED / "hopper", "last").checkpoint
    saved = {
        key.removeprefix("env."): value
        for key, value in copy.deepcopy(checkpoint["ranks"][0]).items()
        if key.startswith("env.")
    }
    sequel = np.load(STORED / "hopper_sequel.npy")
    overrides = (STORED / "hopper.txt").read_text()
    with Driver(f"{overrides} env.substep_lag=false", size=sequel.shape[1]) as driver:
        driver.env.load_state_dict(saved)
        is_first_episode = torch.ones(sequel.shape[1], dtype=torch.bool)
        for expected in torch.tensor(sequel):
            step = driver.step([0.3, -0.2, 0.1])
            outcome = torch.cat([step.final_obs["vector"], step.reward[:, None]], 1)
            assert (outcome - expected)[is_first_episode].abs().max() < 1e-4
            is_first_episode &= ~step.done
