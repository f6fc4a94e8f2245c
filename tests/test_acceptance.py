"""One seed of `make acceptance`, and a short form of `make kill-test`."""

import subprocess
import sys

import pytest

import rlrun
from harness import ROOT, cli
from scripts.acceptance import CASES, play

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "case", [case for case in CASES if not case.takes_minutes], ids=lambda case: case.overrides
)
def test_the_plain_command_reaches_its_score(case):
    means, _ = play(case, seed=0)
    assert min(means) >= case.goal


@pytest.mark.parametrize("overrides", ["algo=ppo env=cartpole", "algo=ars"])
def test_the_fused_path_solves_its_task(overrides):
    run = rlrun.train(f"{overrides} device=cpu backend=fused")
    assert run.config.backend == "fused" and run.summary["return_mean"] >= 475


def test_the_defaults_solve_gymnasiums_cartpole():
    assert (
        rlrun.train(
            "env=gym env.id=CartPole-v1 compile=false stop_at_return=500 eval.every=2e4"
        ).summary["return_mean"]
        >= 475
    )


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_a_policy_trained_without_lag_fails_under_it(algo):
    run = rlrun.train(f"algo={algo} stop_at_return=490")
    assert cli(f"eval {run} latency.obs.lag=6 --json").json()["return_mean"] < 100


def test_runs_survive_kills_at_random_moments():
    command = [sys.executable, "-m", "scripts.kill_test", "--kills=6", "--cases=3"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("same after") == 3, result.stdout
