"""Progress, state that outlives an episode, and settings that are ramped or drawn."""

from pathlib import Path

import pytest

from harness import Driver, assert_same_run, cli, everyday, logged
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from tricky import wrapped

REACH, STAIRS, WINDY = everyday("Reach", None), everyday("Stairs", None), everyday("Windy")
FIFTHS = [0, 0.2, 0.4, 0.6, 0.8]


def test_a_task_sees_the_progress_and_is_scored_at_its_end(train):
    run = train(f"{REACH} eval.every=64")
    assert logged(run, "info/progress") == pytest.approx(FIFTHS)
    assert logged(run, "eval/info/progress") == [1] * 5


@pytest.mark.parametrize("workers", [0, 2])
def test_a_gymnasium_env_is_told_the_progress_before_each_episode(train, workers):
    run = train(f"{everyday('Course', workers)} eval.every=64")
    # The first of an iteration's four episodes began in the iteration before.
    expected = [3 * now + max(0, now - 0.2) for now in FIFTHS]
    assert logged(run, "train/return") == pytest.approx(expected)
    assert logged(run, "eval/return") == [4] * 5


@pytest.mark.parametrize(
    ("more", "levels"), [("", [1.5, 5.5, 9.5, 13.5, 17.5]), ("algo=ars steps=96", [0, 1, 2])]
)
def test_a_level_outlives_an_episode_but_reaches_no_score(train, more, levels):
    run = train(f"{STAIRS} eval.every=32 {more}")
    assert logged(run, "info/level") == levels
    assert set(logged(run, "eval/info/level")) == {0}


def test_a_tasks_setting_is_ramped(train):
    run = train(f"{REACH} +env.ramp.wind=1..-1 env.ramp_fraction=0.4")
    assert logged(run, "reward/wind") == pytest.approx([4, 0, -4, -4, -4], abs=1e-5)
    assert run.summary["metrics"]["reward/wind"] == -4
    assert cli(f"eval {run} +env.kwargs.wind=0.5 --json").json()["metrics"]["reward/wind"] == 2


def test_a_factor_applies_on_top_of_a_ramp(train):
    run = train(f"{everyday('Reach', None, wind=1.0)} +env.ramp.wind=0..1 +randomize.wind=3")
    assert run.summary["metrics"]["reward/wind"] == 12


@pytest.mark.parametrize(("env", "others"), [(REACH, 1), (WINDY, 12)])
def test_a_setting_is_drawn_for_each_episode(env, others):
    with Driver(f"{env} +env.draw.wind=-2..2", size=50) as driver:
        driver.reset()
        winds = [driver.step().reward - others for _ in range(5)]
    assert winds[0].equal(winds[3]) and not winds[0].equal(winds[4])
    assert -2 <= winds[0].min() < -1 and 1 < winds[0].max() <= 2 and len(winds[0].unique()) == 50


def test_a_whole_number_stays_one():
    with Driver(f"{WINDY} +env.draw.gusts=1..3", size=50) as driver:
        driver.reset()
        assert driver.step().reward.unique().tolist() == [13, 14, 15]


@pytest.mark.parametrize(
    ("setting", "pay", "is_remade"),
    [
        ("wind=0..5", 17, False),
        ("options.slope=0..5", 17, False),
        ("mass=1..2", 22, True),
        ("radius=1..3", 16, True),
    ],
)
def test_any_setting_of_a_gymnasium_env_takes_effect(train, setting, pay, is_remade):
    run = train(f"{WINDY} +env.ramp.{setting}")
    returns = logged(run, "train/return")
    assert returns[0] == 48 and returns == sorted(set(returns)) and returns[-1] < 4 * pay
    assert run.summary["return_mean"] == 4 * pay
    assert (len(Path("made").read_text()) > 25) is is_remade


@pytest.mark.parametrize(
    "env",
    [
        f"{STAIRS} +env.ramp.wind=0..1",
        f"{STAIRS} +env.draw.wind=0..1 algo=ars steps=160",
        everyday("Course"),
        f"{everyday('Course')} algo=ars steps=160",
        f"{everyday('Course', workers=2)} {wrapped('Laps', key='train_wrappers')}",
        f"{WINDY} +env.ramp.mass=1..2 +env.draw.wind=0..1",
    ],
)
def test_a_curriculum_is_resumed_exactly(train, env):
    overrides = env if "ars" in env else f"{env} algo.rollout_steps=7"
    stopped = train_with_a_stop(overrides, after=3)
    assert "bit for bit" not in cli(f"resume {stopped}").out
    assert_same_run(train(overrides), stopped)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{REACH} +env.ramp.wnid=0..1", "names no number .* idle, wind"),
        (f"{REACH} +env.ramp.max_steps=1..9", "names no number that can vary"),
        (f"{REACH} +env.draw.idle=0..1", "no method computes with it"),
        (f"{REACH} +env.draw.wind=3", "two ends"),
        (f"{REACH} +env.draw.wind=0..1 +env.ramp.wind=0..1", "in both"),
        (f"{REACH} env.ramp_fraction=0.5", "no effect without"),
        ("env=gym env.id=Pendulum-v1 +env.ramp.max_torque=2..1", "changes the env's action space"),
        (f"{everyday('Robot')} +env.draw.mass=1..2", "a live env is never made anew"),
        ("env=task env.target=everyday_envs:Scalar +env.draw.wind=0..1", "value per env.*envs.py"),
        (f"{WINDY} +env.ramp.wnid=0..1", "names no number .* wind"),
        (f"{WINDY} +env.ramp.fuel=0..2", r"reset\(\) sets it"),
    ],
)
def test_a_setting_that_would_not_be_followed_is_refused(train, overrides, message):
    with pytest.raises(UsageError, match=message):
        train(overrides)
