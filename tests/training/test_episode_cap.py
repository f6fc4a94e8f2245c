"""`episode_cap=auto`, at a hundredth of its real size."""

import pytest

from harness import assert_same_run, cli, gym, task
from interruptions import train_with_a_stop


@pytest.fixture(autouse=True)
def small_caps(monkeypatch, request):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("rlrun.rollout.conditions.LONGEST_EPISODE", 1200)
        monkeypatch.setattr("rlrun.training.scoring._LOWEST_AUTO_CAP", 100)


def unlimited(ends_at):
    return f"{task('Clock')} +env.kwargs.max_steps=null +env.kwargs.ends_at={ends_at}"


@pytest.mark.slow
def test_an_episode_as_long_as_an_atari_games_is_scored_whole(train):
    run = train(f"{gym('Counter')} +env.kwargs.length=27000 steps=1 eval.episodes=1")
    assert (run.summary["length_mean"], run.summary["capped_episodes"]) == (27_000, 0)


def test_ars_trains_on_whole_episodes_once_it_knows_how_long_they_are(train):
    run = train(f"algo=ars {unlimited(270)} steps=2000 eval.every=1")
    assert [row["train/return"] for row in run.metrics] == [100, 270]
    assert (run.summary["return_mean"], run.summary["capped_episodes"]) == (270, 0)


def test_endless_episodes_are_cut_soon_and_counted(train, capsys):
    settings = f"{unlimited(-1)} eval.every=128"
    run = train(settings)
    assert "4 of the 4 episodes did not end" in capsys.readouterr().out
    scores = [(row["eval/return"], row["eval/capped_episodes"]) for row in run.metrics[1::2]]
    assert scores == [(100, 4)] * 2
    for score in (run.summary, cli(f"eval {run} --json").json()):
        assert (score["return_mean"], score["capped_episodes"]) == (100, 4)
    assert cli(f"eval {run} episode_cap=150 --json").json()["return_mean"] == 150
    stopped = train_with_a_stop(settings, after=3)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(stopped, run)


def test_a_time_limit_is_not_a_cap(train):
    assert train(task("Clock")).summary["capped_episodes"] == 0
