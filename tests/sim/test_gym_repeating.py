"""The same command gives the same run, across a resume too, or says why not."""

import json
import random

import numpy as np
import pytest
import torch

import tricky_envs
from harness import TINY, assert_same_run, cli, weights_of
from interruptions import train_with_a_stop
from rlrun.errors import UsageError
from rlrun.variables.reach import Reach
from tricky import tricky, wrapped

LAPS = wrapped("Laps", key="train_wrappers")


@pytest.mark.parametrize(
    "env",
    [
        tricky("SavedLadder"),
        f"{tricky('SavedLadder')} algo=ars steps=200",
        f"{tricky('SavedLadder', workers=2)} {LAPS}",
        f"{tricky('Side')} {LAPS} algo=ars steps=100",
        f"{tricky('Side')} {wrapped('.NormalizeReward')}",
        f"{tricky('Side')} {wrapped('.NormalizeReward')} algo=ars steps=200",
        tricky("NumpyDice"),
        f"{tricky('NumpyDice')} algo=ars steps=200",
        tricky("PythonDice"),
        tricky("OwnDice"),
        tricky("ModuleDice"),
        tricky("ModuleDice", workers=2),
        tricky("Snapshot"),
        tricky("TorchDice"),
    ],
)
def test_a_resume_is_exact(train, env):
    stopped = train_with_a_stop(env, after=2)
    result = cli(f"resume {stopped}")
    assert result.status == 0 and "bit for bit" not in result.out
    assert_same_run(train(env), stopped)


@pytest.mark.parametrize(
    ("env", "lost"),
    [
        (tricky("Ladder"), "Ladder.level"),
        (f"{tricky('Ladder')} algo=ars steps=200", "Ladder.level"),
        (tricky("Ladder", home="dict"), "tricky_envs.PROGRESS"),
        (tricky("HiddenLadder"), "HiddenLadder.level"),
    ],
)
def test_a_resume_names_what_it_lost(env, lost):
    said = " ".join(cli(f"resume {train_with_a_stop(env, after=2)}").out.split())
    assert lost in said and "not bit for bit" in said


def test_state_that_no_checkpoint_can_hold_is_refused_before_training(train):
    with pytest.raises(UsageError, match=r"state_dict\(\), a value has the type object"):
        train(tricky("SavedLadder", extra=True))


@pytest.mark.parametrize(
    ("env", "is_exact"),
    [
        (tricky("Ladder"), False),
        (tricky("SavedLadder"), True),
        (f"{tricky('NumpyDice')} {wrapped('.NormalizeReward')} {LAPS}", True),
    ],
)
def test_check_compares_a_used_env_with_a_fresh_one(env, is_exact):
    assert json.loads(cli(f"check {env} --json").out)["is_deterministic"] is is_exact


@pytest.mark.parametrize("name", ["NumpyDice", "PythonDice"])
def test_global_draws_depend_on_the_seed_alone(train, name):
    first, second, other = (
        weights_of(train(f"{tricky(name, workers)} {overrides}"))
        for workers, overrides in ((0, "eval.every=64"), (2, ""), (0, "seed=1"))
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(first["actor.output.weight"], other["actor.output.weight"])


def test_training_leaves_the_callers_generators_alone(train):
    def draws(between):
        np.random.seed(1), random.seed(1), torch.manual_seed(1), np.random.normal()
        between()
        return np.random.normal(), random.random(), torch.rand(()).item()

    assert draws(lambda: train(f"{tricky('NumpyDice')} steps=64")) == draws(lambda: None)


@pytest.mark.parametrize(
    ("name", "generators"),
    [("Side", set()), ("Wild", set()), ("NumpyDice", {"numpy"}), ("PythonDice", {"random"})],
)
def test_an_env_pays_only_for_the_generators_that_it_uses(name, generators):
    assert Reach([getattr(tricky_envs, name)()]).generators == generators


@pytest.mark.parametrize(
    ("env", "says_so"), [(tricky("Wild"), True), (tricky("Wild", 1), True), (tricky("Side"), False)]
)
def test_a_run_that_cannot_repeat_says_so(env, says_so):
    result = cli(f"train {TINY['ppo']} {env} steps=64")
    assert result.status == 0 and ("cannot be repeated" in result.out) is says_so
