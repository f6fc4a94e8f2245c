"""Against the real mjlab, which needs an environment of its own: `make test-mjlab`."""

import pytest
import torch

from harness import Driver, algorithm_of, assert_same_run, cli

pytest.importorskip("mjlab")

BALANCE = "env=mjlab env.id=Mjlab-Cartpole-Balance"
SHORT = "env=mjlab env.id=short_mjlab:Short"
SHORT_TASK = """
from mjlab.tasks import registry

for name, finite in (("Short", False), ("Finite", True)):
    env = registry.load_env_cfg("Mjlab-Cartpole-Balance")
    env.episode_length_s = 5 * env.sim.mujoco.timestep * env.decimation - 1e-6
    env.is_finite_horizon = finite
    registry.register_mjlab_task(name, env, env, registry.load_rl_cfg("Mjlab-Cartpole-Balance"))
"""


@pytest.fixture(autouse=True)
def short_tasks(tmp_path):
    (tmp_path / "short_mjlab.py").write_text(SHORT_TASK)


def test_the_final_observation_is_the_one_from_before_the_reset():
    steps = {}
    for env in (BALANCE, SHORT):
        with Driver(env, size=3) as driver:
            driver.reset()
            steps[env] = [driver.step(1.0) for _ in range(5)][-1]
    assert steps[SHORT].truncated.all() and not steps[SHORT].terminated.any()
    assert not steps[BALANCE].done.any()
    torch.testing.assert_close(steps[SHORT].final_frame["critic"], steps[BALANCE].frame["critic"])
    assert not steps[SHORT].frame["critic"].allclose(steps[BALANCE].frame["critic"], atol=0.05)


def test_a_finite_horizon_does_not_bootstrap():
    with Driver("env=mjlab env.id=short_mjlab:Finite", size=1) as driver:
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
