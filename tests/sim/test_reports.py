"""What an env reports reaches the log, the scores and the tools."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import CPU, TINY, assert_same_run, cli, everyday, logged
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch
from rlrun.sim.gym.info import InfoTally
from rlrun.sim.reporter import Reporter

REACH = everyday("Reach", None, wind=0.5)
TALKED = {"info/age": 2.5, "info/arm/load": 2, "info/fuel": 9, "info/gap": 6, "info/level": 7}


@pytest.mark.parametrize("more", ["", "algo=ars steps=64", "latency.obs.lag=1"])
def test_a_task_reports_its_terms_and_metrics(train, more):
    run = train(f"{REACH} {more} eval.episodes=40")
    summary, last = run.summary, run.metrics[-1]
    for prefix, values in (("", summary["metrics"]), ("", last), ("eval/", last)):
        tags = ("reward/alive", "reward/wind", "info/age", "info/late")
        assert [values[prefix + tag] for tag in tags] == [4, 2, 2.5, 3.5]
    assert last["train/return"] == pytest.approx(6 + last["reward/effort"], abs=1e-5)
    assert 0.2 < summary["success_rate"] == summary["terminated_rate"] < 0.8
    assert last["eval/success_rate"] == last["eval/terminated_rate"]
    assert 0 < np.mean(logged(run, "train/success_rate")) < 1


@pytest.mark.parametrize("more", ["", "env.workers=2", "algo=ars steps=64"])
def test_the_numbers_in_info_are_reported(train, more):
    run = train(f"{everyday('Talker')} {more} eval.episodes=40")
    assert run.summary["metrics"] == TALKED
    assert {tag: x for tag, x in run.metrics[-1].items() if tag.startswith("info/")} == TALKED
    # Its return is its success, which it mentions only if there is one.
    assert 0 < run.summary["success_rate"] == run.summary["return_mean"] < 1
    assert logged(run, "train/success_rate") == logged(run, "train/return")


def test_a_tasks_episode_without_a_word_of_success_has_failed(train):
    assert 0.3 < np.mean(logged(train(everyday("Shy", None)), "train/success_rate")) < 0.7


def test_the_number_of_tags_is_bounded(train):
    run = train(everyday("Babbler"))
    assert len({tag for row in run.metrics for tag in row if tag.startswith("info/")}) == 100
    assert len(run.summary["metrics"]) == 100 and run.summary["success_rate"] == 1


@given(st.lists(st.tuples(st.sampled_from([-1.5, 0, 1, np.nan]), st.booleans()), max_size=12))
def test_tasks_and_gymnasium_envs_are_tallied_alike(steps):
    reporter, tally = Reporter(("info/x",), Batch(1, CPU)), InfoTally()
    tally.begin_episode({})
    for value, done in steps:
        reporter.add_step({"info/x": torch.tensor([value])}, torch.tensor([done]))
        tally.add_step({"x": value})
        if done:
            tally.end_episode()
            tally.begin_episode({})
    expected = tally.take().get("info/x", (0, 0))
    assert reporter.take().values.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("env", [REACH, everyday("Talker")])
def test_reports_are_resumed_in_mid_episode(train, env):
    overrides = f"{env} algo.rollout_steps=7 log_every=100"
    stopped = train_with_a_stop(overrides, after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(train(overrides), stopped)


def test_a_task_may_use_these_names_for_other_things(train):
    assert train(everyday("OwnNames", None)).summary["return_mean"] == 12


def test_the_commands_show_them():
    assert "success" in cli(f"train {TINY['ppo']} {REACH} hydra.run.dir=run").out.split("left")[1]
    assert "succeed" in (shown := cli("eval run").out) and "reward/wind" in shown
    assert "reward/alive" in cli(f"check {REACH}").out
    (margin,) = cli("margin run --max-lag 1 --json").json()["runs"]
    winds = {x["value"]: x["metrics"]["reward/wind"] for x in margin["axes"]["wind"]["points"]}
    assert winds == pytest.approx({factor: 2 * factor for factor in winds})
    assert margin["reference_success_rate"] is not None
    (section,) = cli("report run --metric info/age --json").json()["environments"]
    assert section["groups"][0]["iqm"] == 2.5
    assert {row["metric"]: row["iqm"] for row in section["reported"]}["reward/alive"] == 4
    assert "They have: return, success_rate" in cli("report run --metric info/ages").err


def test_best_can_go_by_the_lowest_of_a_metric(train):
    settings = f"{everyday('Thrifty')} eval.every=64 optim.lr=0.01 seed=2 eval.sample=true"
    run = train(f"{settings} eval.metric=info/cost eval.goal=min")
    costs = logged(run, "eval/info/cost")
    assert run.summary["best_metric"] == min(costs) < costs[-1]
    costly = train(f"{settings} eval.metric=info/cost eval.goal=min steps=128 optim.lr=0.5")
    (section,) = cli("report . --metric info/cost --json").json()["environments"]
    cheapest = min(section["groups"], key=lambda group: group["iqm"])
    assert costly.is_finished and section["comparisons"][0]["group"] == cheapest["group"]


def test_a_run_stops_at_a_metric(train):
    settings = f"{REACH} eval.every=64 eval.metric=info/age"
    assert train(f"{settings} stop_at_metric=2.5").summary["steps"] == 64
    assert train(f"{settings} stop_at_metric=2.6").summary["steps"] == 320
    assert train(f"{settings} stop_at_metric=2.6 eval.goal=min").summary["steps"] == 64


def test_a_metric_that_the_env_lacks_is_named(train):
    with pytest.raises(UsageError, match="not reported by this env, which has: reward/alive"):
        train(f"{REACH} eval.metric=info/aeg")
    said = cli(f"train {TINY['ppo']} {everyday('Talker')} eval.metric=info/aeg").out
    assert "No episode has reported eval.metric=info/aeg" in said and "info/age" in said


def test_several_checkpoints_are_compared_on_the_same_episodes(train):
    first, second = (train(f"{REACH} seed={seed} checkpoint.every_seconds=0") for seed in (0, 1))
    results = cli(f"eval {first} {second} --checkpoint all --json").json()["results"]
    assert [each["step"] for each in results] == [320, 192, 256, 320] * 2
    assert len({each["success_rate"] for each in results}) == 1
    assert "info/late" in cli(f"eval {first} --checkpoint best --checkpoint last").out
    margins = cli(f"margin {first} --checkpoint best --checkpoint step_192.pt --max-lag 1 --json")
    assert [each["step"] for each in margins.json()["runs"]] == [320, 192]
