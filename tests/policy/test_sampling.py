"""A policy that has to sample is scored, delivered and exported so."""

import numpy as np
import onnxruntime
import pytest
import scipy.stats
import torch

import rlrun
from harness import assert_same_run, cli, everyday
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from rlrun.tools.export.random import CarriedRandom

TWINS = everyday("Twins")


def exported_actions(run, options="", rows=2000):
    assert cli(f"export {run} {options}").status == 0
    session = onnxruntime.InferenceSession(run.path / "policy.onnx")
    state = np.zeros((rows, session.get_inputs()[-1].shape[1]), np.float32)
    inputs = {"obs": np.zeros((rows, 1), np.float32), "reset": np.ones(rows, bool)}
    first, state = session.run(None, inputs | {"state": state})
    return np.stack([first, session.run(None, inputs | {"state": state})[0]]).reshape(2, rows)


@pytest.mark.parametrize("name", ["Twins", "SmoothTwins"])
def test_sampling_is_delivered_where_it_is_clearly_better(train, name):
    run = train(f"{everyday(name)} eval.episodes=20")
    assert run.summary["sampled"] and run.summary["return_mean"] == 1
    assert cli(f"eval {run} --json").json()["length_mean"] == run.summary["length_mean"]
    assert cli(f"eval {run} eval.sample=false --json").json()["return_mean"] == 0

    policy = rlrun.load_policy(run, seed=1)
    loaded = np.ravel([policy([0]) for _ in range(2000)])
    assert policy.samples and 0.2 < (loaded > 0).mean() < 0.8
    assert np.ravel(rlrun.load_policy(run, seed=1)([0])) == loaded[0]
    first, second = exported_actions(run)
    assert (first.mean(), first.std()) == pytest.approx((loaded.mean(), loaded.std()), abs=0.1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


def test_the_deterministic_policy_can_still_be_had(train):
    run = train(f"{TWINS} eval.sample=true steps=1")
    assert len(np.unique(exported_actions(run, "--no-sample"))) == 1
    policy = rlrun.load_policy(run, sample=False)
    assert len({policy([0]) for _ in range(50)}) == 1


@pytest.mark.parametrize("overrides", [f"{TWINS} eval.sample=false", everyday("Talker")])
def test_otherwise_the_policy_is_deterministic(train, overrides):
    run = train(f"{overrides} eval.episodes=20")
    assert not run.summary["sampled"] and not rlrun.load_policy(run).samples


def test_the_choice_survives_a_resume(train):
    stopped = train_with_a_stop(f"{TWINS} eval.every=64", after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(train(f"{TWINS} eval.every=64"), stopped)


def test_an_algorithm_that_does_not_sample_refuses(train):
    with pytest.raises(UsageError, match="cannot sample"):
        train(f"algo=ars {TWINS} eval.sample=true")


def test_the_exports_generator_is_park_and_millers():
    random = CarriedRandom(torch.tensor([[0.0, 1.0]]))
    for _ in range(100):
        random = CarriedRandom(random.state)
        random.standard("uniform", (100,))
    high, low = map(int, random.state[0])
    assert high * 2**16 + low == 399268537  # the 10,000th value, as the C++ standard states it
    for kind, name in (("uniform", "uniform"), ("normal", "norm")):
        assert scipy.stats.kstest(random.standard(kind, (5000,))[0], name).pvalue > 1e-4
