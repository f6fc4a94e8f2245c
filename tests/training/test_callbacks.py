"""Callbacks see every iteration and evaluation, and can end the run."""

from pathlib import Path

import pytest

import rlrun
from harness import assert_same_run, cli, tiny_overrides
from interruptions import train_with_a_stop
from rlrun.errors import RunError, UsageError
from rlrun.runs.folder import Run

PATIENCE = "callbacks=[{target:extensions:Patience,kwargs:{evaluations:4}}] eval.every=64"


def train_with(overrides, *callbacks):
    return rlrun.train(f"{tiny_overrides(overrides)} hydra.run.dir=run", callbacks)


class Diary(rlrun.Callback):
    def __init__(self):
        self.iterations, self.evaluations = {}, {}

    def on_iteration(self, event):
        self.iterations[event.step] = event.metrics

    def on_evaluation(self, event):
        self.evaluations[event.step] = event.metrics

    def on_end(self, event):
        self.summary = event.metrics


def test_a_callback_sees_everything_and_changes_nothing(train):
    settings, diary = "eval.every=128 log_every=1000", Diary()
    run = train_with(settings, diary)
    assert list(diary.iterations) == [64, 128, 192, 256, 320]
    for row in run.metrics:
        assert diary.iterations[row["step"]]["loss/value"] == row["loss/value"]
        assert diary.evaluations.pop(row["step"])["eval/return"] == row["eval/return"]
    assert not diary.evaluations and diary.summary == run.summary
    assert_same_run(run, train(settings))


def test_a_stop_finishes_the_run_and_more_steps_go_on():
    run = train_with("", lambda event: event.step == 128 and event.stop())
    assert run.is_finished and run.summary["steps"] == run.summary["best_step"] == 128
    assert "is finished" in cli("resume run").out
    assert cli("resume run steps=384").status == 0 and run.summary["steps"] == 384


def test_a_callback_from_the_config_is_resumed(train):
    stopped = train_with_a_stop(PATIENCE, after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(run := train(PATIENCE), stopped)
    assert run.summary["steps"] == 256


def test_a_failing_callback_is_named_and_the_run_is_saved():
    with pytest.raises(RunError, match=r"callback failed: ZeroDivision.*test_callbacks.py"):
        train_with("checkpoint.every_seconds=0", lambda event: 1 / (event.step - 192))
    assert Run(Path("run")).summary["steps"] == 128


class Misspelt:
    def on_step(self, event):
        pass


@pytest.mark.parametrize(
    ("overrides", "given", "message"),
    [
        ("callbacks=[extensions:Nothing]", [], "cannot be loaded"),
        ("callbacks=[extensions:Patience]", [], "missing a required argument"),
        ("callbacks=[pathlib:Path]", [], "must be a function, or have one of"),
        ("", [Misspelt()], "has on_step, but only"),
    ],
)
def test_what_is_no_callback_is_refused_before_the_run(overrides, given, message):
    with pytest.raises(UsageError, match=message):
        train_with(overrides, *given)
    assert not Path("run").exists()
