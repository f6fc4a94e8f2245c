from pathlib import Path

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from harness import TINY, cli, finish, shell, start, task, wait_until
from rlrun.config.compose import task_values
from rlrun.launch.command import Command
from rlrun.launch.grid import task_overrides
from rlrun.runs.folder import Run, find_runs
from rlrun.tune.space import space_of

BANDIT = f"{TINY['ppo']} {task('Bandit')} +env.kwargs.discrete=false eval.episodes=20"
TUNE = f"tune {BANDIT} hydra.sweep.dir=study 'optim.lr=tag(log,interval(1e-6,3e-2))'"


def distributions(*arguments):
    command = Command.parse(arguments)
    return space_of(task_overrides(command), task_values(command.composed)).distributions


def trials():
    storage = JournalStorage(JournalFileBackend("study/study.log"))
    return optuna.load_study(study_name="rlrun", storage=storage).trials


def test_hydras_syntax_becomes_distributions():
    assert distributions(
        "optim.lr=tag(log,interval(1e-4,1e-2))",
        "algo.epochs=interval(2,9)",
        "algo.gamma=interval(0,1)",
        "algo.num_envs=range(8,33,8)",
        "policy.hidden=choice([8],[8,8])",
    ) == {
        "optim.lr": FloatDistribution(1e-4, 1e-2, log=True),
        "algo.epochs": IntDistribution(2, 9),
        "algo.gamma": FloatDistribution(0, 1),
        "algo.num_envs": IntDistribution(8, 32, step=8),
        "policy.hidden": CategoricalDistribution(["[8]", "[8,8]"]),
    }


def test_each_algorithm_has_a_default_space_that_leaves_given_keys_alone():
    assert {"optim.lr", "algo.gamma"} < distributions().keys()
    assert distributions("algo=ars", "optim.lr=0.1").keys() == {"algo.sigma", "algo.top"}


def test_a_range_that_leaves_the_allowed_values_is_refused():
    result = cli("tune 'algo.gamma=interval(0.9,1.1)'")
    assert result.status == 2 and "algo.gamma=1.1" in result.err and not list(Path().iterdir())


@pytest.mark.slow
def test_a_killed_search_goes_on_prunes_and_writes_a_winner_that_trains():
    line = f"{TUNE} steps=2560 eval.every=256 --trials 16 --finalists 2 --seeds 2"
    process = start(line)
    wait_until(Path("study/trials/003/metrics.jsonl").exists)
    process.kill()
    finish(process)
    result = shell(line)
    assert result.status == 0, result
    states = [trial.state.name for trial in trials()]
    assert len(states) == 16 and set(states) == {"COMPLETE", "PRUNED"}
    assert len({trial.params["optim.lr"] for trial in trials()}) == 16
    assert {run.config.seed for run in find_runs(Path("study/finalists"))} == {1_000_000, 1_000_001}
    assert cli("train -cd study -cn best hydra.run.dir=winner").status == 0
    assert Run(Path("winner")).summary["return_mean"] > 0.9
    assert "repeat its `rlrun tune` command" in cli("resume study").err
    assert "other settings" in shell(f"{line} algo.epochs=1").err


@pytest.mark.slow
def test_the_time_to_a_return_prefers_trials_that_reach_it():
    line = f"tune {BANDIT} hydra.sweep.dir=study optim.lr=1e-9,1e-2 steps=1280 eval.every=128"
    result = shell(f"{line} --time-to 0.8 --trials 6 --finalists 6 --seeds 1")
    assert result.status == 0 and "missed" in result.out, result
    assert "lr: 0.01" in Path("study/best.yaml").read_text()
