"""A score is in the env's own reward, and poses the same problem each time."""

import gc
from pathlib import Path

import pytest

import tricky_envs
from harness import TINY, cli
from tricky import tricky, wrapped


def logged(run, tag):
    return {row[tag] for row in run.metrics if tag in row}


@pytest.mark.parametrize(
    ("env", "own_return"),
    [
        (f"{tricky('Walk')} {wrapped('.NormalizeReward')}", 18),
        (f"{tricky('Walk')} {wrapped('Tenth', '.MaxAndSkipObservation(skip:4)')} algo=ars", 18),
        (f"{tricky('Walk')} {wrapped('SkipBeneath')}", 18),
        (f"{tricky('Walk')} {wrapped('Tenth')} algo=ars algo.horizon=6", 18),
        (f"{tricky('Walk')} {wrapped('Tenth', '.TimeLimit(max_episode_steps:2)')}", 6),
        (tricky("NormalPay"), 18),
        (f"{tricky('PaidInTenths')} {wrapped('Tenth')}", 1.8),
        (f"{tricky('TwoObjectives')} {wrapped('Tenth')}", 3),
        (f"{tricky('Settling')} {wrapped('Tenth')}", 18),
        (f"{tricky('Walk')} {wrapped('TwoTrials')}", 36),
        (f"{tricky('Walk')} {wrapped('WarmUp')}", 15),
        (f"{tricky('Walk')} {wrapped('Rebuild', 'Tenth')}", 12),
        (f"{tricky('Walk')} {wrapped('replace')}", 15),
    ],
)
def test_wrappers_change_no_score(train, env, own_return):
    run = train(f"{env} steps=128 eval.every=64")
    scores = {*logged(run, "eval/return"), *logged(run, "train/return"), run.summary["return_mean"]}
    assert logged(run, "train/return")
    assert list(scores) == pytest.approx([own_return] * len(scores))


def test_episodes_that_ars_cuts_still_count(train):
    run = train(f"algo=ars algo.horizon=2 {tricky('Walk')} {wrapped('Tenth')} steps=16")
    assert (logged(run, "train/return"), run.summary["return_mean"]) == ({6}, 18)


@pytest.mark.parametrize(("algo", "workers"), [("ppo", 0), ("ars", 0), ("ppo", 2), ("ars", 2)])
def test_train_wrappers_shape_training_and_no_score(train, algo, workers):
    laps = wrapped("Laps", key="train_wrappers")
    run = train(f"algo={algo} {tricky('Walk', workers)} {laps} steps=128")
    assert logged(run, "train/return") == logged(run, "eval/return") == {18}
    assert logged(run, "train/episode_length") == {6}
    if algo == "ars":
        assert logged(run, "train/return_max") == {2}


@pytest.mark.parametrize(
    ("home", "workers"),
    [
        *((home, 0) for home in ("self", "class", "dict", "module", "array", "list")),
        *((home, 0) for home in ("counter", "cycle")),
        ("class", 2),
    ],
)
def test_every_evaluation_meets_the_first_level(train, home, workers):
    run = train(f"{tricky('Ladder', workers, home=home)} steps=192 eval.every=64")
    assert logged(run, "eval/return") == {run.summary["return_mean"]} == {6}
    assert len(logged(run, "train/return")) == 3
    if not workers:
        assert cli(f"eval {run} --episodes 40 --json").json()["return_mean"] == 6


def test_evaluations_leave_the_level_of_a_class_to_training(train):
    env = f"{tricky('Ladder', home='class')} steps=192"
    often, once = (train(f"{env} eval.every={every}") for every in (64, 0))
    assert logged(often, "train/return") == logged(once, "train/return")


@pytest.mark.parametrize("env", [tricky("Ladder", home="class"), tricky("NumpyDice")])
def test_margin_agrees_with_the_summary(train, env):
    run = train(f"{env} steps=64")
    (margin,) = cli(f"margin {run} --episodes 4 --max-lag 1 --json").json()["runs"]
    assert margin["reference_return"] == run.summary["return_mean"]


@pytest.mark.parametrize("kind", ["numpy", "old", "python", "torch"])
def test_an_env_with_its_own_generator_is_scored_on_many_episodes(train, kind):
    run = train(f"{tricky('OwnDice', kind=kind)} steps=128 eval.every=64")
    (selection,) = logged(run, "eval/return")
    assert run.summary["return_std"] > 0 and run.summary["return_mean"] != selection


def test_what_an_env_opens_on_first_use_is_opened_once(monkeypatch):
    monkeypatch.setattr(tricky_envs, "port", None)
    result = cli(f"train {TINY['ppo']} {tricky('Serial')} steps=128 eval.every=64")
    assert result.status == 0 and "share" not in result.out
    tricky_envs.port.close()


@pytest.mark.parametrize(("rise", "more"), [(0, ""), (0, wrapped("Tenth")), (1, "")])
def test_an_env_that_is_slow_to_make_is_reused_if_it_is_as_good_as_new(train, rise, more):
    env, counts = f"{tricky('Heavy', rise=rise)} {more} eval.episodes=2 algo.num_envs=1", []
    for every in (0, 32):
        Path("made").write_text("")
        run = train(f"{env} steps=128 eval.every={every}")
        counts.append(len(Path("made").read_text()))
    assert len(logged(run, "eval/return")) == 1
    assert (counts[0] == counts[1]) is (rise == 0)


def test_the_envs_of_past_evaluations_leave_memory_at_once(train):
    gc.disable()  # a full collection is rare in a process that holds torch
    try:
        train(f"{tricky('Counted')} {wrapped('Tenth')} steps=192 eval.every=64")
        assert not tricky_envs.alive
    finally:
        gc.enable()
