import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import rlrun
from harness import (
    ROOT,
    TINY,
    assert_same_run,
    cli,
    finish,
    folder_contents,
    gym,
    start,
    wait_until,
    weights_of,
)
from interruptions import train_with_a_stop
from rlrun.errors import RunError, UsageError
from rlrun.optim import CosineLrScheduler
from rlrun.runs.checkpoints import FORMAT
from rlrun.runs.folder import Run

LATENCY = (
    "latency.obs.lag=0..3 latency.obs.hold_prob=0.5 latency.action.lag=1 latency.obs.drop_prob=0.2"
)
EVERY = "eval.every=150 checkpoint.every_seconds=0"


@pytest.mark.parametrize(
    "overrides",
    [
        "log_every=200",
        f"optim=lamb schedule=adaptive_kl {LATENCY} +randomize.gravity=0.9..1.1",
        "env=pendulum policy=gru algo.noise_correlation=0.5",
        f"env=gym env.id=CartPole-v1 env.workers=2 {LATENCY}",
        "env=lunar_lander env.workers=0",
        "env=hopper +randomize.mass=0.8..1.2",
        "env=gym env.id=Hopper-v5 env.workers=0 +randomize.mass=0.8..1.2",
        f"{gym('Spaces')} +env.kwargs.observations=mixed +env.kwargs.actions=nested",
        "algo=ars algo.momentum=0.5 optim=adamw schedule=cosine",
        f"algo=ars optim=lamb env=gym env.id=CartPole-v1 env.workers=0 {LATENCY}",
        "algo=ars env=hopper steps=3000",
    ],
)
def test_a_stopped_run_goes_on_bit_for_bit(train, overrides):
    stopped = train_with_a_stop(f"{overrides} eval.every=150", after=2)
    moved = Run(stopped.path.rename("moved elsewhere"))
    result = cli(f"resume '{moved}'")
    assert result.status == 0 and "bit-exact" not in result.out and "start again" not in result.out
    assert_same_run(train(f"{overrides} eval.every=150"), moved)


def test_an_env_that_cannot_be_replayed_restarts_its_episodes_and_says_so_once():
    run = train_with_a_stop(
        f"{gym('Counter')} +env.kwargs.unseeded=true +env.kwargs.length=50", after=2
    )
    assert cli(f"resume {run}").out.count("episodes in progress start again") == 1
    assert [row["train/episode_length"] for row in run.metrics if "train/return" in row] == []
    assert weights_of(run)["count"] == 320


def test_the_same_command_continues_and_then_has_nothing_to_do(train):
    run = train_with_a_stop("", after=2, folder="run")
    assert_same_run(train(folder="run"), train())
    before = folder_contents(run)
    assert "is finished" in cli(f"train {TINY['ppo']} hydra.run.dir=run").out
    assert folder_contents(run) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train {TINY['ppo']} seed=1 hydra.run.dir=run", "seed is 0, not 1"),
        (f"train {TINY['ppo']} steps=999 hydra.run.dir=run", "rlrun resume run steps=999"),
        ("resume run optim.lr=1", "init_from"),
        ("resume run steps=100", "has already made 128"),
        ("resume run device=cuda:99", "device=cpu"),
    ],
)
def test_another_config_is_refused_and_changes_nothing(line, message):
    before = folder_contents(train_with_a_stop("", after=2, folder="run"))
    result = cli(line)
    assert result.status == 2 and message in result.err
    assert folder_contents("run") == before


def test_an_edited_config_cannot_bend_a_run():
    run = train_with_a_stop("", after=2)
    file = run.path / "config.yaml"
    file.write_text(file.read_text().replace("gamma: 0.99", "gamma: 0.5"))
    assert "algo.gamma=0.99" in cli(f"resume {run}").err


def test_extending_stretches_the_schedule_over_the_new_total(train):
    run = train("optim.lr=0.01")
    assert cli(f"resume {run} steps=640").status == 0
    assert (run.summary["steps"], run.config.steps) == (640, 640)
    assert run.metrics[5]["train/lr"] == pytest.approx(CosineLrScheduler(0.01, 0, 40).get_lr(23))


def test_a_machine_setting_that_is_gone_is_replaced_with_a_warning(monkeypatch):
    run = train_with_a_stop("", after=2)
    file = run.path / "config.yaml"
    file.write_text(file.read_text().replace("compile: false", "compile: true"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert (
        "compile=false in place of true, so its result is no longer bit-exact"
        in cli(f"resume {run}").out
    )
    assert run.summary["status"] == "finished"


def logged_steps(run):
    events = [
        event
        for file in run.path.glob("events*")
        for event in LegacyEventFileLoader(str(file)).Load()
    ]
    return [
        event.step for event in events for value in event.summary.value if value.tag == "train/lr"
    ]


@pytest.mark.parametrize("damage", ["cut", "flip", "empty", "gone"])
def test_a_damaged_newest_checkpoint_falls_back_and_logs_each_step_once(train, damage):
    run = train_with_a_stop(EVERY, after=4)
    last = run.path / "checkpoints/last.pt"
    data = bytearray(last.read_bytes())
    data[len(data) // 2] ^= 1
    last.write_bytes({"cut": data[:999], "flip": data}.get(damage, b""))
    if damage == "gone":
        last.unlink()
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 32')
    out = cli(f"resume {run}").out
    assert "Resuming from step 192" in out and ("last good one" in out or damage == "gone")
    assert_same_run(train(EVERY), run)
    assert logged_steps(run) == [64, 128, 192, 256, 320]


def test_a_run_without_a_checkpoint_starts_again(train):
    run = train_with_a_stop("eval.every=1", after=3)
    (run.path / "checkpoints/last.pt").unlink()
    assert "from step 0" in cli(f"resume {run}").out
    assert_same_run(train("eval.every=1"), run)


def test_a_full_disk_keeps_the_previous_checkpoint(train, monkeypatch):
    run, real = train_with_a_stop(EVERY, after=2, folder="run"), os.fsync

    def full_during_checkpoints(descriptor):
        if list(Path("run/checkpoints").glob(".last*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", full_during_checkpoints)
        train(EVERY, folder="run")
    assert (run.summary["status"], run.summary["steps"]) == ("failed", 128)
    assert_same_run(train(EVERY, folder="run"), train(EVERY))


def test_old_checkpoints_are_pruned(train):
    names = {
        path.name for path in (train(f"{EVERY} checkpoint.keep=2").path / "checkpoints").iterdir()
    }
    assert names == {"best.pt", "last.pt", "step_256.pt"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_process_is_refused(number):
    line, run = f"train {TINY['ppo']} steps=1e8 log_every=0 hydra.run.dir=run", Run(Path("run"))
    process = start(line)
    wait_until(lambda: run.metrics)
    assert "in use" in cli(line).err and "in use" in cli("resume run").err
    process.send_signal(number)
    result = finish(process)
    assert (result.status, result.err) == (128 + number, "") and "rlrun resume run" in result.out
    assert (run.summary["status"], run.summary["steps"]) == ("interrupted", run.metrics[-1]["step"])


def test_a_signal_does_not_wait_for_an_iteration_that_hangs():
    slow = f"{gym('Counter')} +env.kwargs.fault=hang +env.kwargs.at=20 +env.kwargs.seconds=0.02"
    process = start(f"train {TINY['ppo']} {slow} hydra.run.dir=run")
    wait_until(lambda: process.stdout.readline().startswith("hanging"))
    process.terminate()
    assert finish(process, 60).status == 143
    assert Run(Path("run")).summary["steps"] == 64


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"format_version": 1, "policy": Trap()}, "is not an rlrun checkpoint"),
        ({"weights": torch.zeros(1)}, "is not an rlrun checkpoint"),
        ({"format_version": 3}, "from a newer rlrun"),
        (None, "is damaged, or is not a checkpoint"),
    ],
)
def test_a_foreign_file_gets_a_plain_message_and_runs_no_code(contents, message):
    torch.save(contents, "file.pt") if contents else Path("file.pt").write_text("hello")
    with pytest.raises(UsageError, match=message):
        rlrun.load_policy("file.pt")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["ppo", "ars"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_of_each_format_opens_whole(version, name):
    """`python -m scripts.make_fixtures` wrote these."""
    run = Run(Path(shutil.copytree(ROOT / f"tests/data/format_{version}" / name, name)))
    before = run.summary
    assert cli(f"eval {run} --json").json()["return_mean"] == pytest.approx(
        before["return_mean"], rel=1e-3
    )
    assert cli(f"export {run} --json").json()["largest_error"] < 1e-5
    result = cli(f"resume {run} steps={2 * before['steps']}")
    assert result.status == 0 and "start again" not in result.out
    assert run.summary["steps"] >= 2 * before["steps"]
    assert cli(f"report {run} --json").json()["environments"][0]["groups"][0]["finished"] == 1


def test_a_reward_normalizer_goes_on_with_its_statistics():
    env = (
        "env=gym env.id=CartPole-v1 env.workers=0 env.wrappers=[gymnasium.wrappers:NormalizeReward]"
    )
    result = cli(f"resume {train_with_a_stop(env, after=3)}")
    assert result.status == 0 and "not bit for bit" not in result.out


def test_a_finished_run_is_never_trained_over(train):
    run = train()
    (run.path / "checkpoints/last.pt").unlink()
    before = folder_contents(run)
    assert "init_from" in cli(f"resume {run} steps=999").err
    assert folder_contents(run) == before


def test_a_damaged_best_policy_is_taken_from_the_last_checkpoint(train):
    run = train("eval.every=1")
    (run.path / "checkpoints/best.pt").write_bytes(b"")
    result = cli(f"eval {run} --json")
    assert result.json()["return_mean"] == run.summary["return_mean"] and "damaged" in result.err
