"""Against the real mjlab, which needs an environment of its own: `make test-mjlab`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import rlrun
from harness import Driver, algorithm_of, assert_same_run, cli, tiny_config
from rlrun.config.compose import compose
from rlrun.launch.command_line import CommandLine
from rlrun.launch.grid import expand

pytest.importorskip("mjlab")
registry = pytest.importorskip("mjlab.tasks.registry")

BALANCE = "env=mjlab env.id=Mjlab-Cartpole-Balance"
TRACKING = "Mjlab-Tracking-Flat-Unitree-G1"
SHORT = "env=mjlab env.id=mjlab_tasks:Short"


def variant(name):
    return f"env=mjlab env.id=mjlab_tasks:{name}"


def test_the_final_observation_is_the_one_from_before_the_reset():
    steps = {}
    for env in (BALANCE, SHORT):
        with Driver(env, size=3, is_scored=True) as driver:
            driver.reset()
            steps[env] = [driver.step(1.0) for _ in range(5)][-1]
    assert steps[SHORT].truncated.all() and not steps[SHORT].terminated.any()
    assert not steps[BALANCE].done.any()
    torch.testing.assert_close(steps[SHORT].final_obs["critic"], steps[BALANCE].obs["critic"])
    assert not steps[SHORT].obs["critic"].allclose(steps[BALANCE].obs["critic"], atol=0.05)


def test_a_finite_horizon_does_not_bootstrap():
    with Driver(variant("Finite"), size=1, is_scored=True) as driver:
        driver.reset()
        assert [driver.step().terminated.item() for _ in range(5)] == [False] * 4 + [True]


def test_the_critic_group_reaches_only_the_critic():
    with algorithm_of(SHORT) as ppo:
        actor, critic = (
            ppo.model.views[f"{name}.0.weight"].shape[1] for name in ("actor", "critic")
        )
        assert critic - actor == ppo.env.spec.critic_width > 0


def test_logged_terms_reach_the_metrics_and_evaluation_does_not_alter_training(train):
    run = train(f"{SHORT} steps=128")
    assert any(tag.startswith("Episode_Reward/") for tag in run.metrics[-1])
    assert_same_run(run, train(f"{SHORT} steps=128"))
    evaluated = train(f"{SHORT} steps=128 eval.every=64")
    assert evaluated.metrics[-1]["loss/value"] == run.metrics[-1]["loss/value"]


def test_a_resume_restarts_the_episodes_and_says_so(train):
    result = cli(f"resume {train(f'{SHORT} steps=64')} steps=128")
    assert result.status == 0 and result.out.count("episodes in progress start again") == 1


def test_ars_and_latency_work_on_it(train):
    assert train(f"algo=ars {SHORT} latency.obs.lag=10..60ms steps=80").summary["steps"] == 80


def test_groups_go_where_the_task_sends_them():
    with Driver(variant("Routed"), size=2) as driver:
        obs = driver.reset()
        assert [leaf.name for leaf in driver.env.spec.observations.leaves] == ["actor", "shared"]
    assert obs["vector"][0, 5:].tolist() == [3]
    assert obs["critic"][0, 5:].tolist() == [7, 8] and driver.env.spec.critic_width == 7


def test_a_route_to_no_group_is_refused():
    assert "name teacher, but" in cli(f"check {variant('Misrouted')}").err


def test_the_clip_goes_with_the_policy_and_does_not_scale_it(train):
    onnxruntime = pytest.importorskip("onnxruntime")
    clipped, free = (
        train(f"{variant(name)} steps=1 optim.lr=1e-12 policy.normalize_obs=false")
        for name in ("Clipped", "Short")
    )
    assert cli(f"export {clipped}").status == 0
    session = onnxruntime.InferenceSession(next(clipped.path.glob("*.onnx")))
    rows = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
    inputs = {"obs.actor": rows, "reset": np.ones(40, bool), "state": np.zeros((40, 1), np.float32)}
    actions = {}
    for run in (clipped, free):
        policy = rlrun.load_policy(run)
        actions[run.path] = np.array([policy({"actor": row}) for row in rows])
    assert np.abs(actions[free.path]).max() > 2e-3
    np.testing.assert_allclose(
        actions[clipped.path], actions[free.path].clip(-1e-3, 1e-3), atol=1e-6
    )
    np.testing.assert_allclose(session.run(None, inputs)[0], actions[clipped.path], atol=1e-7)


@pytest.mark.parametrize("name", ["Staged", "Promoted", "Ageing"])
def test_every_evaluation_poses_the_same_problem(train, name):
    run = train(f"{variant(name)} steps=192 eval.every=64 optim.lr=1e-12")
    scores = [row["eval/return"] for row in run.metrics if "eval/return" in row]
    assert len(scores) >= 3 and scores == scores[:1] * len(scores)


def resumed(name, steps, change=lambda env: None, stored=lambda state: state):
    with Driver(variant(name), size=3) as first, Driver(variant(name), size=3) as second:
        first.reset()
        for _ in range(steps):
            first.step()
        change(first.env._env)
        second.env.set_extra_state(stored(first.env.get_extra_state()))
        second.reset()
        return first, second


def test_a_resume_keeps_the_stage_of_a_curriculum():
    first, second = resumed("Staged", steps=15)
    assert first.step().reward.tolist() == second.step().reward.tolist() == [100] * 3
    assert "curriculum" not in second.env.lost_state()


def test_a_resume_keeps_the_numbers_of_a_users_term_and_names_it():
    first, second = resumed("Promoted", steps=10)
    assert first.step().reward.tolist() == second.step().reward.tolist() == [3] * 3
    assert "curriculum (promotion)" in second.env.lost_state()


def test_a_resume_keeps_the_terrain_levels():
    def promote(env):
        everyone = torch.ones(3, dtype=torch.bool)
        env.scene.terrain.update_env_origins(torch.arange(3), everyone, ~everyone)

    first, second = (driver.env._env.scene for driver in resumed("Rough", 1, promote))
    assert second.terrain.terrain_levels.tolist() == [1] * 3
    assert second.env_origins.equal(first.env_origins)


def test_a_checkpoint_with_only_the_step_count_still_resumes():
    _, second = resumed("Staged", 10, stored=lambda state: state["env/common_step_counter"])
    assert second.step().reward.tolist() == [100] * 3


def test_gpus_are_initialized_before_their_generators_are_read_and_not_probed(monkeypatch):
    from rlrun.sim.mjlab import env as mjlab_env

    def init():
        monkeypatch.setattr(torch.cuda, "default_generators", (None, torch.Generator()))

    monkeypatch.setattr(torch.cuda, "default_generators", ())
    monkeypatch.setattr(torch.cuda, "init", init)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert mjlab_env.describe_task(tiny_config(BALANCE).env).dt == 0.05
    assert torch.cuda.default_generators == ()
    with mjlab_env._OwnRandomState(torch.device("cuda", 1)).active():
        torch.cuda.default_generators[1].manual_seed(5)
    assert torch.cuda.default_generators[1].initial_seed() != 5


@pytest.mark.gpu
def test_it_trains_on_a_gpu(train):
    assert train(f"{SHORT} device=cuda steps=128").summary["steps"] == 128


def test_the_tasks_own_network_and_settings_are_the_defaults():
    config = compose(["env=mjlab", "env.id=Mjlab-Velocity-Flat-Unitree-Go1", "algo.epochs=2"])
    own = registry.load_rl_cfg("Mjlab-Velocity-Flat-Unitree-Go1")
    assert (config.policy.hidden, config.policy.activation) == (own.actor.hidden_dims, "elu")
    assert (config.schedule.name, config.optim.lr) == ("adaptive_kl", own.algorithm.learning_rate)
    assert (config.algo.rollout_steps, config.algo.epochs) == (own.num_steps_per_env, 2)
    assert compose([*BALANCE.split(), "recipe=none"]).policy.activation == "tanh"
    jobs = expand(
        CommandLine.parse(["-m", "env=mjlab", "env.id=Mjlab-Cartpole-Balance,mjlab_tasks:Broad"]),
        Path("sweep"),
    )
    assert [job.config.algo.rollout_steps for job in jobs] == [32, 8]


def test_trainings_first_episodes_are_staggered_and_a_scores_are_not(train):
    with Driver(SHORT, size=32) as driver:
        driver.reset()
        assert 0 < driver.step().truncated.sum() < 16
    assert train(f"{SHORT} steps=1").summary["length_mean"] == 5


def test_its_config_can_be_changed_and_its_terms_are_scored(train):
    changes = "+env.kwargs.rewards.wage.weight=3 +env.kwargs.curriculum.stages=null"
    summary = train(f"{variant('Staged')} {changes} steps=1").summary
    assert summary["return_mean"] == summary["metrics"]["reward/wage"] == 15
    scaled = train(f"{SHORT} steps=1").summary
    assert sum(scaled["metrics"].values()) == pytest.approx(scaled["return_mean"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{SHORT} +env.kwargs.rewards.wages.weight=1", "rewards has no wages, only"),
        (f"{SHORT} +env.kwargs.decimation=two", "must set a number"),
        (f"{SHORT} +env.kwargs.scene.num_envs=4", "follows algo.num_envs"),
        (f"env=mjlab env.id={TRACKING}", "+env.kwargs.commands.motion.motion_file=FILE"),
    ],
)
def test_a_wrong_change_is_explained(overrides, message):
    result = cli(f"check {overrides}")
    assert result.status == 2 and message in result.err


def test_a_tracking_task_starts_from_its_motion_file():
    frames, joints, bodies = 20, 29, 30
    upright = np.tile(np.float32([1, 0, 0, 0]), (frames, bodies, 1))
    still = dict.fromkeys(("body_lin_vel_w", "body_ang_vel_w"), np.zeros((frames, bodies, 3)))
    still |= dict.fromkeys(("joint_pos", "joint_vel"), np.zeros((frames, joints)))
    np.savez("motion.npz", body_quat_w=upright, body_pos_w=np.ones((frames, bodies, 3)), **still)
    motion = "+env.kwargs.commands.motion.motion_file=motion.npz"
    with Driver(f"env=mjlab env.id={TRACKING} {motion}", size=1) as driver:
        driver.reset()
        assert driver.step().reward.isfinite().all()
