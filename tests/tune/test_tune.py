import json
from pathlib import Path

import optuna
import psutil
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from harness import TINY, cli, finish, shell, start, task, wait_until
from rlrun.config.compose import compose, task_values
from rlrun.core.display import SweepDisplay
from rlrun.launch.command_line import CommandLine
from rlrun.launch.grid import task_overrides
from rlrun.launch.jobs import Job
from rlrun.launch.single import single_config
from rlrun.runs.folder import Run, find_runs
from rlrun.tools.tune.objective import Objective
from rlrun.tools.tune.setup import open_search
from rlrun.tools.tune.space import space_of
from rlrun.tools.tune.winner import Finalist, write_winner

BANDIT = f"{TINY['ppo']} {task('Bandit')} +env.kwargs.discrete=false eval.episodes=20"
TUNE = f"tune {BANDIT} hydra.sweep.dir=study 'optim.lr=tag(log,interval(1e-6,3e-2))'"


def distributions(*arguments):
    command = CommandLine.parse(arguments)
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


def opened():
    arguments = [*BANDIT.split(), "hydra.sweep.dir=study", "optim.lr=interval(0.1,0.2)"]
    return open_search(CommandLine.parse([*arguments, "algo.epochs=1,2"]), None)


def journal_of_one_trial():
    with opened() as search:
        search.study.tell(search.study.ask(search.space.distributions), 3.5)
    return Path("study/study.log")


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: text.rstrip(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\n", "\r"),
    ],
    ids=["no final newline", "mark and blank lines", "carriage returns"],
)
def test_a_journal_that_an_editor_saved_keeps_its_trials(resaved):
    journal = journal_of_one_trial()
    journal.write_bytes(resaved(journal.read_text()).encode())
    with opened() as search:
        assert [trial.value for trial in search.study.trials] == [3.5]


def test_a_damaged_journal_is_named_and_left_as_it_is():
    journal = journal_of_one_trial()
    journal.write_text(damaged := journal.read_text().replace("\n{", "\n", 1))
    with pytest.raises(ValueError, match=r"Line 2 of study/study\.log"), opened():
        pass
    assert journal.read_text() == damaged


def test_a_search_of_format_1_goes_on():
    journal = journal_of_one_trial()
    text = journal.read_text()
    changes = {
        '"backend": "auto", ': "",
        '"precision": "auto", ': "",
        'cap": "auto"': 'cap": 10000',
    }
    for new, old in changes.items():
        new, old = (json.dumps(part)[1:-1] for part in (new, old))
        assert new in text
        text = text.replace(new, old)
    journal.write_text(text)
    with opened() as search:
        assert len(search.study.trials) == 1


def test_the_winner_keeps_values_that_another_part_of_its_recipe_would_replace():
    config = compose(["algo=ars", "latency.obs.lag=2", "steps=2e6", "algo.sigma=0.5"])
    write_winner(Finalist(None, [Job(Path("run"), config)], Objective()), Path())
    assert single_config(CommandLine.parse(["-cd", ".", "-cn", "best"])) == config


@pytest.mark.slow
def test_a_trial_that_was_killed_while_it_drew_its_values_is_not_a_failure():
    with opened() as search:
        drawn = search.study.ask().suggest_categorical("algo.epochs", ["1", "2"])
        search.run(1, SweepDisplay())
    (trial,) = trials()
    assert (trial.state.name, trial.params["algo.epochs"]) == ("COMPLETE", drawn)


@pytest.mark.slow
def test_a_trial_that_is_stopped_from_outside_goes_on():
    process = start(f"{TUNE} steps=5120 --trials 1 --finalists 1 --seeds 1")
    wait_until(lambda: Run(Path("study/trials/000")).metrics)
    for child in psutil.Process(process.pid).children(recursive=True):
        if any(file.path.endswith("metrics.jsonl") for file in child.open_files()):
            child.terminate()
    result = finish(process)
    assert result.status == 0 and "Resuming from step" in result.out, result
    assert [trial.state.name for trial in trials()] == ["COMPLETE"]
