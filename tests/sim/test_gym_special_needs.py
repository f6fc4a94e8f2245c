"""One live env, observations that the policy must not see, and envs that are slow to seed."""

from pathlib import Path

import onnxruntime
import pytest

import everyday_envs
import rlrun
from harness import Driver, assert_same_run, cli, everyday, logged
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from tricky import wrapped

ROBOT, MISSION = everyday("Robot"), f"{everyday('Mission')} env.ignored_obs=[words]"


def openings():
    count = len(Path("opened").read_text())
    Path("opened").unlink()
    return count


@pytest.mark.parametrize(
    "more",
    [
        "algo.num_envs=1 algo.rollout_steps=30",
        f"algo.num_envs=1 algo.rollout_steps=30 {wrapped('Tenth', 'Shift')} latency.obs.lag=1",
        "algo=ars optim.lr=0.5 policy.bias=true policy.normalize_obs=false",
        "algo.num_envs=16 algo.rollout_steps=2 +env.kwargs.is_locked=false env.single=true",
    ],
)
def test_each_command_opens_a_live_env_once(train, more):
    run = train(f"{ROBOT} optim.lr=0.02 {more} eval.every=100 steps=400")
    assert run.summary["return_mean"] >= 3 and openings() == 1
    for command in ("eval {} --checkpoint all", "margin {} --max-lag 1 --episodes 2", "export {}"):
        assert cli(command.format(run)).status == 0 and openings() == 1
    assert cli(f"resume {run} steps=500").status == 0 and openings() == 1
    assert cli(f"check {ROBOT}").status == 0 and openings() == 1
    everyday_envs.Robot().close()  # none was left open

    levels = logged(run, "info/level")
    assert levels == sorted(set(levels)) and len(set(logged(run, "eval/info/level"))) == 1


@pytest.mark.parametrize(
    ("more", "message"), [("", "Set algo.num_envs=1"), ("env.workers=2", "single live env")]
)
def test_a_live_env_is_never_asked_for_more(train, more, message):
    with pytest.raises(UsageError, match=message):
        train(f"{ROBOT} {more}")
    everyday_envs.Robot().close()


def test_runs_with_other_arguments_take_turns_on_a_live_env(train):
    runs = [train(f"{ROBOT} algo.num_envs=1 steps=1 +env.kwargs.is_locked={x}") for x in (1, 2)]
    assert len(cli(f"eval {runs[0]} {runs[1]} --json").json()["results"]) == 2


def test_critic_only_parts_reach_only_the_critic(train):
    with Driver(f"{MISSION} env.critic_obs=[truth,view]", size=1) as driver:
        driver.reset()
        step = [driver.step() for _ in range(4)][-1]
    assert step.final_obs["vector"].tolist() == [[4]] and step.obs["vector"].tolist() == [[0]]
    assert step.final_obs["critic"][0, :5].tolist() == [0, 0, 1, 5, 4]

    run = train(f"{MISSION} env.critic_obs=[truth.speed,view] env.workers=2 steps=64")
    assert cli(f"export {run}").status == 0
    inputs = onnxruntime.InferenceSession(run.path / "policy.onnx").get_inputs()
    assert [each.name for each in inputs] == ["obs.age", "obs.truth.gear", "reset", "state"]
    assert rlrun.load_policy(run)({"age": [0], "truth": {"gear": 1}}) in (0, 1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (everyday("Mission"), r"Leave it out with 'env.ignored_obs=\[words\]'"),
        (f"{MISSION} env.critic_obs=[speed]", "whose keys are: age, truth, truth.gear"),
        (f"{MISSION} env.critic_obs=[age,truth,view]", "holds no values but"),
        (f"{everyday('Base')} env.critic_obs=[age]", "which is no Dict"),
    ],
)
def test_a_wrong_choice_of_parts_is_explained(train, overrides, message):
    with pytest.raises(UsageError, match=message):
        train(overrides)


@pytest.mark.parametrize(("policy", "kind"), [("cnn", "image"), ("mlp", "integer")])
def test_a_small_grid_goes_through_a_cnn_if_one_is_asked_for(train, policy, kind):
    run = train(f"{MISSION} policy={policy} steps=64")
    assert rlrun.load_policy(run).policy.obs_layout.space.leaves[-1].kind == kind
    assert cli(f"eval {run}").status == 0


@pytest.mark.parametrize("more", ["algo.rollout_steps=7", "algo=ars steps=160"])
def test_an_env_that_is_seeded_once_still_resumes_exactly(train, more):
    overrides = f"{everyday('CostlySeeds')} env.seed_once=true {more}"
    stopped = train_with_a_stop(overrides, after=2)
    assert "bit for bit" not in cli(f"resume {stopped}").out
    assert_same_run(train(overrides), stopped)
    counts = []
    for steps in (160, 640):
        Path("seeded").write_text("")
        train(f"{overrides} steps={steps}")
        counts.append(len(Path("seeded").read_text()))
    assert counts[0] == counts[1]
