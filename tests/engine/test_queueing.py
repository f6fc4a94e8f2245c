"""How a GPU is kept busy, tried on a CPU that is treated as if it had a queue."""

import contextlib
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

from harness import algorithm_of, assert_same_run, cli, task, weights_of
from interruptions import train_with_a_stop
from rlrun.algos.ppo import PPO
from rlrun.engine import Readback, readback
from rlrun.engine.dispatch import OperatorMode
from rlrun.errors import RunError
from rlrun.rollout.evaluation import Evaluator
from rlrun.runs.folder import Run


@contextlib.contextmanager
def queueing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readback, "_WORKS_WHILE_THE_HOST_WAITS", set())
        yield


def snapshot_every(seconds, monkeypatch):
    """After the one that follows the first iteration."""
    monkeypatch.setattr("rlrun.training.loop._SNAPSHOT_SHARE", 1e-30)
    monkeypatch.setattr("rlrun.training.loop._MOST_SNAPSHOT_SECONDS", seconds)


class Operators(OperatorMode):
    def __init__(self, events):
        super().__init__()
        self.events = events

    def call(self, operator, args, kwargs):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}:
            self.events.append("read")
        elif not operator.is_view:
            self.events.append("operator")
        return operator(*args, **kwargs)


class Reads(TorchFunctionMode):
    def __init__(self, events):
        super().__init__()
        self.events = events

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (torch.Tensor.tolist, torch.Tensor.numpy):
            self.events.append("read")
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("overrides", "launches", "most_operators"),
    [
        ("env=cartpole algo.epochs=4 algo.minibatches=4", 5, 15),
        ("env=pendulum algo.target_kl=0.01 schedule=adaptive_kl policy=gru", 5, 13),
        ("algo=ars env=pendulum schedule=cosine algo.momentum=0.5 algo.lipschitz=true", 4, 12),
    ],
)
def test_an_iteration_is_a_few_launches_and_one_late_read(overrides, launches, most_operators):
    events = []
    with queueing(), algorithm_of(overrides) as algorithm:
        algorithm.iterate(0)()
        for step in algorithm.engine_steps:
            step.run = lambda times: events.append("launch")
        with Reads(events), Operators(events):
            result = algorithm.iterate(1)
            queued = list(events)
            result()
    # The random numbers are drawn first, and the copy of the results is queued last.
    assert [kind for kind, _ in groupby(queued)] == ["operator", "launch", "operator"]
    assert Counter(queued)["launch"] == launches and Counter(queued)["operator"] <= most_operators
    assert events[len(queued) :] == ["read"]


def test_the_next_iteration_is_queued_before_this_one_is_read(train, monkeypatch):
    events, iterate, wait = [], PPO.iterate, Readback.wait
    monkeypatch.setattr(PPO, "iterate", lambda *a: events.append(a[1]) or iterate(*a))
    monkeypatch.setattr(Readback, "wait", lambda self: events.append("read") or wait(self))
    snapshot_every(1e9, monkeypatch)
    with queueing():
        train("env=pendulum eval.every=192")
    rehearsal, *events = events
    assert rehearsal == 0 and events == [0, "read", 1, 2, "read", "read", 3, 4, "read", "read"]


@pytest.mark.parametrize(
    "overrides",
    [
        "env=cartpole steps=960",
        "algo=ars env=cartpole steps=30000 schedule=linear eval.every=14000",
    ],
)
def test_reading_late_changes_no_result(train, overrides):
    settings = f"eval.every=300 log_every=0 {overrides}"
    with queueing():
        late, stopped = train(settings), train_with_a_stop(settings, after=2)
        assert cli(f"resume {stopped}").status == 0
    assert_same_run(late, train(settings))
    assert_same_run(late, stopped)


@pytest.mark.parametrize("snapshot_seconds", [0, 1e9])
@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_a_nan_that_is_read_late_is_still_named_and_never_saved(
    train, monkeypatch, algo, snapshot_seconds
):
    snapshot_every(snapshot_seconds, monkeypatch)
    with queueing(), pytest.raises(RunError, match=r"Env 3 returned nan .* at step 100 "):
        train(f"algo={algo} {task('Breaks')} steps=99999", "run")
    if algo == "ppo":
        assert Run(Path("run")).summary["steps"] == (64 if snapshot_seconds else 4 * 96)
        assert all(tensor.isfinite().all() for tensor in weights_of("run").values())
    else:
        assert not list(Path("run").glob("checkpoints/*.pt"))


def test_a_recorded_evaluation_gives_the_eager_score(train, monkeypatch):
    run = train("env=cartpole latency.obs.lag=0..2 eval.sample=false")
    file = run.path / "checkpoints/best.pt"
    checkpoint = torch.load(file)
    checkpoint["config"]["compile"] = True
    torch.save(checkpoint, file)
    evaluators, close = [], Evaluator.close
    monkeypatch.setattr(Evaluator, "close", lambda self: evaluators.append(self) or close(self))
    with queueing():
        recorded = cli(f"eval {run} --json").json()
    player, _ = evaluators[0]._player(samples=False)
    assert all(step.run != step.run_eagerly for step in player.steps)
    assert recorded["return_mean"] == run.summary["return_mean"]
