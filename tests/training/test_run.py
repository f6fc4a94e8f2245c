import json
import subprocess
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams

import rlrun
from harness import TINY, assert_same_run, cli, metrics_without_clocks, shell, task, weights_of
from rlrun.errors import RunError, UsageError
from rlrun.runs.folder import Run


def test_the_folder_holds_what_the_manual_says(train):
    subprocess.run(
        "git init -q && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty",
        shell=True,
        check=True,
    )
    run = train("eval.every=128")
    assert yaml.safe_load((run.path / "config.yaml").read_text())["policy"]["action_history"] == 0
    meta = json.loads((run.path / "meta.json").read_text())
    assert len(meta["git_commit"]) == 40
    # A CUDA build's metadata lacks the +cu130 of its __version__.
    assert meta["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert meta["command"] and meta["hardware"]["cpu"]
    summary = run.summary
    assert (summary["status"], summary["steps"], summary["engine"]) == ("finished", 320, "eager")
    assert summary["steps_per_second"] == pytest.approx(320 / summary["train_seconds"])
    assert [row["step"] for row in run.metrics] == [64, 128, 192, 256, 320]
    assert [row["step"] for row in run.metrics if "eval/return" in row] == [128, 256, 320]
    files = sorted((run.path / "checkpoints").iterdir())
    assert [file.name for file in files] == ["best.pt", "last.pt"]
    assert all(torch.load(file, weights_only=True)["format_version"] == 2 for file in files)


def test_tensorboard_has_the_metrics_and_the_hyperparameters(train):
    run = train("optim.lr=0.005")
    events = EventAccumulator(str(run)).Reload()
    expected = """train/return train/episode_length
        loss/policy loss/value train/kl train/clip_fraction
        train/entropy train/explained_variance train/lr time/collect time/learn eval/return"""
    for tag in expected.split():
        logged = [(row["step"], pytest.approx(row[tag])) for row in run.metrics if tag in row]
        assert logged and [(event.step, event.value) for event in events.Scalars(tag)] == logged
    (content,) = events.PluginTagToContent("hparams").values()
    assert (
        hparams.parse_session_start_info_plugin_data(content).hparams["optim.lr"].number_value
        == 0.005
    )


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_the_seed_alone_decides_the_run(train, algo):
    run = train(f"algo={algo}")
    assert_same_run(run, train(f"algo={algo} checkpoint.every_seconds=0"))
    evaluated = train(f"algo={algo} eval.every=1 eval.episodes=3")
    torch.testing.assert_close(weights_of(evaluated), weights_of(run), rtol=0, atol=0)
    assert metrics_without_clocks(train(f"algo={algo} seed=1")) != metrics_without_clocks(run)


def test_the_best_policy_is_delivered_and_scored_on_fresh_seeds(train):
    run = train("env=cartpole eval.every=1 optim.lr=0.05 steps=640")
    best = max(run.metrics, key=lambda row: (row["eval/return"], row["step"]))
    assert run.summary["best_step"] == best["step"] < run.summary["steps"]
    assert cli(f"eval {run} --json").json()["return_mean"] == run.summary["return_mean"]
    assert run.summary["return_mean"] != best["eval/return"]


def test_ties_go_to_the_later_policy(train):
    assert train(f"{task('Clock')} eval.every=1").summary["best_step"] == 320


def test_any_checkpoint_reproduces_its_logged_score(train):
    run = train("eval.every=1 checkpoint.every_seconds=0 checkpoint.keep=9 latency.obs.lag=0..2")
    logged = {row["step"]: row["eval/return"] for row in run.metrics}
    for file, command in (
        ("step_64.pt", shell),
        ("step_256.pt", cli),
        ("last", cli),
        ("best", cli),
    ):
        score = command(f"eval {run} --checkpoint {file} --selection-seeds --json").json()
        assert score["return_mean"] == logged[score["step"]]


def test_stop_at_return(train):
    run = train(f"{task('Clock')} eval.every=100 stop_at_return=5")
    assert (run.summary["status"], run.summary["steps"]) == ("finished", 128)


def test_launches_in_the_same_second_get_their_own_folders():
    runs = [
        rlrun.train(f"{TINY['ppo']} steps=1 'hydra.run.dir=outputs/same_${{unique:}}'")
        for _ in range(2)
    ]
    assert runs[0] != runs[1]
    assert rlrun.train(f"{TINY['ppo']} steps=1").path.parent == Path("outputs")


def test_a_folder_with_someone_elses_files_is_left_alone(train):
    Path("config.yaml").write_text("mine")
    with pytest.raises(UsageError, match="would overwrite"):
        train(folder=".")
    assert [path.name for path in Path().iterdir()] == ["config.yaml"]


@pytest.mark.parametrize(
    ("field", "named"), [("observation", r"observation\[0\]"), ("reward", "reward")]
)
def test_a_nan_stops_the_run_and_never_reaches_a_checkpoint(train, field, named):
    with pytest.raises(
        RunError, match=f"Env 3 returned nan as its {named} at step 100 of training"
    ):
        train(
            f"{task('Breaks')} +env.kwargs.field={field} steps=999 checkpoint.every_seconds=0",
            "run",
        )
    summary = Run(Path("run")).summary
    assert (summary["status"], summary["steps"]) == ("failed", 4 * 96)
    assert all(tensor.isfinite().all() for tensor in weights_of("run").values())


def test_ars_names_a_nan_too(train):
    with pytest.raises(RunError, match=r"Env 3 returned nan .* at step 100"):
        train(f"algo=ars {task('Breaks')}")


def test_divergence_is_reported_with_status_1():
    result = cli(
        f"train {TINY['ppo']} optim=sgd optim.lr=1e30 algo.max_grad_norm=null hydra.run.dir=run"
    )
    assert result.status == 1 and "non-finite in iteration 1" in result.err
    assert not list(Path("run").glob("checkpoints/*.pt"))


def test_init_from_starts_with_the_trained_policy(train):
    parent = train("latency.obs.lag=1")
    child = train(f"init_from={parent} latency.obs.lag=3 seed=5 optim.lr=1e-20 steps=1")
    before, after = weights_of(parent, "best"), weights_of(child)
    torch.testing.assert_close(after["actor.0.weight"], before["actor.0.weight"])
    assert after["count"] == before["count"] + 64
    with pytest.raises(UsageError, match=r"Add: policy.hidden=\[64,64\]"):
        train(f"init_from={parent} policy.hidden=[3]")
    with pytest.raises(UsageError, match="another observation space"):
        train(f"init_from={parent} env=cartpole")


def test_an_infinite_argument_reaches_the_env_and_the_stored_config(train):
    run = train(f"{task('Echo')} +env.kwargs.max_steps=3 +env.kwargs.low=-inf +env.kwargs.high=inf")
    assert run.config.env.kwargs["high"] == float("inf")
    assert cli(f"resume {run} steps=640").status == 0
    assert cli(f"report {run} --json").status == 0
