"""A masked action is never taken."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

import everyday_envs
import rlrun
from harness import assert_same_run, cli, everyday, logged
from interruptions import train_with_a_stop
from rlrun.errors import RunError, UsageError
from tricky import wrapped

CHAIRS = everyday("Chairs", None)


@pytest.fixture(autouse=True)
def no_violation(own_folder):
    yield
    assert not Path("violation").exists()


@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_ppo_learns_within_the_mask_and_delivers_it(train, source):
    run = train(f"{everyday('Seats', source=source)} optim.lr=0.01 steps=640")
    assert run.summary["return_mean"] == 1
    assert cli(f"export {run}").status == 0
    session = onnxruntime.InferenceSession(run.path / "policy.onnx")
    policy, env = rlrun.load_policy(run), everyday_envs.Seats(source)
    observation, _ = env.reset()
    for _ in range(5):
        inputs = {"obs": observation, "action_mask": env.free.astype(int)}
        if source == "observation":
            inputs = {"obs.age": observation["age"], "obs.action_mask": inputs["action_mask"]}
        inputs |= {"reset": np.array(False), "state": np.zeros(1, np.float32)}
        exported, _ = session.run(None, {name: value[None] for name, value in inputs.items()})
        action = policy(observation, None if source == "observation" else env.free)
        assert action == exported[0]
        observation, *_ = env.step(action)
    assert not env.free.any()


@pytest.mark.parametrize(
    "overrides",
    [
        f"{everyday('Seats')} algo=ars steps=80",
        f"{everyday('Seats', workers=2)} policy=gru eval.sample=true",
        f"{everyday('Seats', source='observation')} latency.obs.lag=2 latency.action.lag=1",
        f"{everyday('Seats')} {wrapped('Shift')} {wrapped('Jitter', key='train_wrappers')}",
        f"{everyday('Seats')} env.workers=auto algo=custom algo.target=extensions:UsesTheBatch",
        everyday("Dials"),
    ],
)
def test_every_command_keeps_to_the_mask(train, overrides):
    run = train(overrides)
    for command in (f"margin {run} --max-lag 1 --episodes 2", f"export {run}"):
        assert cli(command).status == 0


@pytest.mark.parametrize("more", ["", "algo=ars steps=80", "latency.action.lag=2"])
def test_a_task_gives_a_mask(train, more):
    run = train(f"{CHAIRS} {more}")
    assert {*logged(run, "train/return"), run.summary["return_mean"]} == {0}


def test_a_mask_that_only_steps_give_is_found(train):
    assert rlrun.load_policy(train(everyday("Seats", source="steps"))).policy.is_masked


def test_a_mask_holds_until_another_comes(train):
    assert set(logged(train(everyday("FixedMask")), "train/return")) == {0}


def test_masks_can_be_turned_off(train):
    assert logged(train(f"{CHAIRS} env.action_mask=false"), "train/return")[0] < -500


def test_the_entropy_is_that_of_the_allowed_actions(train):
    run = train(f"{CHAIRS} algo.rollout_steps=20 steps=1 optim.lr=1e-9")
    assert logged(run, "train/entropy") == pytest.approx([np.log([5, 4, 3, 2, 1]).mean()], abs=1e-3)


@pytest.mark.parametrize("env", [everyday("Seats"), f"{CHAIRS} latency.action.lag=1"])
def test_a_masked_run_resumes_exactly(train, env):
    stopped = train_with_a_stop(env, after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(train(env), stopped)


@pytest.mark.parametrize("algo", ["ppo", "ars"])
@pytest.mark.parametrize(
    ("env", "step"), [(everyday("Seats", jams=True), 3), (everyday("Chairs", None, length=9), 5)]
)
def test_an_empty_mask_is_an_error(train, algo, env, step):
    with pytest.raises(RunError, match=f"mask that allows no action at step {step} "):
        train(f"algo={algo} {env}")
    assert "allows no action" in cli(f"check {env}").out


def test_check_keeps_to_the_mask():
    result = json.loads(cli(f"check {everyday('Seats')} --json").out)
    assert result["is_deterministic"] and not result["problems"]


def test_a_loaded_policy_insists_on_a_sound_mask(train):
    policy = rlrun.load_policy(train(f"{everyday('Seats')} steps=1"))
    for mask, message in ((None, "needs its"), ([0] * 5, "allows no"), ([1] * 4, "has 4 flags")):
        with pytest.raises(UsageError, match=message):
            policy([0], mask)


@pytest.mark.slow
def test_ppo_solves_taxi_with_no_other_override():
    taxi = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
    run = rlrun.train(f"env=gym env.id={taxi} hydra.run.dir=run")
    assert cli(f"eval {run} --episodes 200 --json").json()["return_mean"] >= 7
