"""What is delivered is all that was scored."""

import json
import shutil
from pathlib import Path

import gymnasium
import onnxruntime
import pytest

import rlrun
import tricky_envs
from harness import ROOT, TINY, cli
from rlrun.errors import UsageError
from rlrun.runs.folder import Run
from rlrun.sim.gym.factory import Wrapping
from tricky import tricky, wrapped


@pytest.mark.parametrize("key", ["wrappers", "train_wrappers"])
def test_the_policy_takes_over_from_a_normalizer(train, key):
    normalizer = wrapped(".NormalizeObservation", key=key)
    run = train(f"{tricky('Side')} {normalizer} policy.normalize_obs=false optim.lr=0.01 steps=768")
    policy, env, total = rlrun.load_policy(run), tricky_envs.Side(length=100), 0
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert total >= 85 and run.summary["return_mean"] >= 5
    again = cli(f"eval {run} {normalizer} --json").json()
    assert again["return_mean"] == run.summary["return_mean"]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (wrapped("Centre"), "Centre in env.wrappers .* earlier episodes"),
        (wrapped("SharedPeak"), "SharedPeak in env.wrappers .* earlier episodes"),
        (wrapped("Wear"), "Wear in env.wrappers .* earlier episodes"),
        (wrapped("Static", "running_mean"), "^[^\n]*running_mean in env.wrappers[^\n]*$"),
        (f"{wrapped('Centre')} env.workers=1", "Centre in env.wrappers"),
        (f"{wrapped('Centre')} {wrapped('Laps', key='train_wrappers')}", "Centre in env.wrappers"),
        (f"{wrapped('Centre')} env.id=tricky_envs:Ladder-v0", "Centre in env.wrappers"),
        ("env.id=tricky_envs:NormalView-v0", "NormalizeObservation in the env's registration"),
        *(
            (tricky(name), "scales its observations by what it saw")
            for name in ("SelfScaled", "SelfCentred", "SelfScaledPay", "ScaledByModule")
        ),
        (wrapped("usual_stack"), "usual_stack in env.wrappers applies NormalizeObservation"),
        (wrapped(".NormalizeObservation", "Clip"), "Clip in env.wrappers works on the output"),
        (wrapped("Shift", key="train_wrappers"), "Shift in env.train_wrappers changes what"),
        (wrapped("Flip", key="train_wrappers"), "Flip in env.train_wrappers changes what"),
        (wrapped(".MaxAndSkipObservation", key="train_wrappers"), "Move it to env.wrappers"),
        (wrapped(".FrameStackObservation(stack_size:2)", key="train_wrappers"), "change the obs"),
        ("env.id=tricky_envs:Clock-v0", r"observation\[0\] varies by .* around 2e\+09"),
        (tricky("Tuner", low=1e9, high=2e9), r"would never leave 1e\+09"),
    ],
)
def test_what_cannot_go_with_the_policy_is_refused_before_training(train, env, message):
    with pytest.raises(UsageError, match=message):
        train(f"{tricky('Walk')} {env}", folder="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "env",
    [
        wrapped(".NormalizeObservation", ".FrameStackObservation(stack_size:2)"),
        wrapped("Shift", "Static", "Laps"),
        wrapped("Hum"),
        *map(tricky, ("Widening", "Drifting", "Weakening")),
        f"env.id=CartPole-v1 {wrapped('Hum', key='train_wrappers')}",
        f"{wrapped('ShowLevel')} env.id=tricky_envs:Ladder-v0",
        f"{wrapped('Shift(by:2000000000)')} env.id=tricky_envs:Clock-v0",
        wrapped("Jitter", ".StickyAction(repeat_action_probability:0.3)", key="train_wrappers"),
    ],
)
def test_wrappers_without_lasting_effects_are_accepted(train, env):
    assert train(f"{tricky('Walk')} {env} steps=64").is_finished


@pytest.mark.parametrize(
    ("env", "phrase", "is_said"),
    [
        (tricky("Ladder"), "scenarios in turn", True),
        (f"{tricky('Side')} {wrapped('.NormalizeReward', 'Laps')}", "scenarios in turn", False),
        (f"{tricky('Walk')} {wrapped('Laps')}", "move it to", True),
        (f"{tricky('Walk')} {wrapped('flipped_laps')}", "move only the part", True),
    ],
)
def test_a_run_says_what_its_scores_leave_out(env, phrase, is_said):
    said = " ".join(cli(f"train {TINY['ppo']} {env} steps=64").out.split())
    assert (phrase in said) is is_said


def test_the_export_names_what_the_robot_must_apply(train):
    scored = wrapped("Tenth", "Shift(by:3)", ".FrameStackObservation(stack_size:2)", "Flip")
    run = train(f"{tricky('Clipped')} {scored} {wrapped('Laps', key='train_wrappers')} steps=64")
    printed = cli(f"export {run}").out
    metadata = onnxruntime.InferenceSession(run.path / "policy.onnx").get_modelmeta()
    assert [
        list(each.values()) for each in json.loads(metadata.custom_metadata_map["wrappers"])
    ] == [
        ["tricky_envs:Clip", {}, True],
        ["tricky_envs.Shift", {"by": 3}, False],
        ["gymnasium.wrappers.FrameStackObservation", {"stack_size": 2}, False],
        ["tricky_envs.Flip", {}, False],
    ]
    assert "FrameStackObservation(stack_size=2)" in printed and "Laps" not in printed


def test_a_stored_run_whose_statistics_were_never_saved_opens_and_says_so():
    """The first release trained this on CartPole, under NormalizeObservation."""
    run = Run(Path(shutil.copytree(ROOT / "tests/data/normalized_by_wrapper", "run")))
    for action in ("eval run", "export run", "resume run steps=256", "eval run"):
        result = cli(action)
        assert result.status == 0 and "never saved" in result.out + result.err
    assert run.summary["steps"] == 256 and run.config.env.wrappers
    with pytest.warns(UserWarning, match="never saved"):
        rlrun.load_policy(run)
    start = (
        f"train {TINY['ppo']} env=gym env.id=CartPole-v1 policy.hidden=[4] init_from=run steps=1"
    )
    assert "never saved" in cli(start).out


def test_an_action_repeat_in_the_registration_is_part_of_the_control_period(train):
    run = train(f"{tricky('Repeated')} latency.action.lag=40ms steps=1")
    assert run.config.policy.action_history == 1


def test_a_stored_run_keeps_the_lag_that_it_had_under_a_wrong_control_period():
    """The first release trained this with 20..30ms, at 10 ms a step and not 40."""
    run = Run(Path(shutil.copytree(ROOT / "tests/data/repeated_by_registration", "run")))
    assert cli("eval run --json").json()["return_mean"] == run.summary["return_mean"]
    for steps in (128, 192):
        assert cli(f"resume run steps={steps}").status == 0
        assert run.config.latency.obs.lag == "80..120ms"


def test_an_id_without_a_version_takes_the_newest_and_keeps_it(train):
    gymnasium.register("Growing-v1", tricky_envs.Walk, kwargs={"length": 1})
    gymnasium.register("Growing-v2", tricky_envs.Walk, kwargs={"length": 2})
    run = train("env=gym env.id=Growing steps=64", folder="run")
    gymnasium.register("Growing-v3", tricky_envs.Walk, kwargs={"length": 3})
    assert cli("eval run --json").json()["length_mean"] == run.summary["length_mean"] == 2
    assert train("env=gym env.id=Growing steps=64", folder="run").config.env.id == "Growing-v2"


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (tricky("OnlyVector"), "is a vector env. Register the single one"),
        (tricky("Fragile", deed="insist", where="make", at=1), r"\(at .*tricky_envs.py:\d+\)"),
        (tricky("Fragile", deed="quit", where="make", at=1), "cannot be made.* SystemExit"),
    ],
)
def test_an_env_that_cannot_be_made_says_why(train, env, message):
    with pytest.raises(UsageError, match=message):
        train(env)


def test_a_loaded_policy_refuses_a_wrong_observation_as_documented(train):
    with pytest.raises(UsageError, match="has the shape"):
        rlrun.load_policy(train(f"{tricky('Walk')} steps=1"))([1, 2])


def test_the_shape_of_a_resize_can_be_given_as_a_list(monkeypatch):
    # The real one needs OpenCV.
    monkeypatch.setattr(gymnasium.wrappers, "ResizeObservation", lambda env, shape: shape)
    resize = Wrapping("resize", gymnasium.wrappers.ResizeObservation, {"shape": [8, 8]})
    assert resize(None) == (8, 8)
