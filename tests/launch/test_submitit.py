"""Slurm's launcher, through submitit's local executor."""

import re
import signal
from pathlib import Path

import psutil
import pytest

from harness import TINY, assert_same_run, finish, start, wait_until
from rlrun.runs.folder import Run

pytestmark = pytest.mark.slow
pytest.importorskip("submitit")


def first_job(sweep):
    for child in psutil.Process(sweep.pid).children(recursive=True):
        if any("seed=0/metrics" in file.path for file in child.open_files()):
            return child
    return None


def test_a_requeued_job_continues_its_run(train):
    settings = "steps=25600 checkpoint.every_seconds=0.2"
    launcher = "hydra/launcher=submitit_local hydra.launcher.timeout_min=9"
    process = start(f"train {TINY['ppo']} {settings} -m seed=0,1 {launcher} hydra.sweep.dir=sweep")
    wait_until(Path("sweep/seed=0/checkpoints/last.pt").exists)
    first_job(process).send_signal(signal.SIGUSR2)  # Slurm's notice of a time-out or a preemption
    result = finish(process)
    assert result.status == 0, result
    logs = "".join(path.read_text() for path in Path("sweep/.submitit").rglob("*.out"))
    assert "seed=0: Resuming from step" in logs
    assert_same_run("sweep/seed=0", train(settings))


def test_a_killed_job_is_not_called_failed_and_a_requeue_ignores_later_edits():
    Path("mine").mkdir()
    Path("mine/robot.yaml").write_text("algo: {gamma: 0.9}")
    line = f"train {TINY['ppo']} steps=1e7 checkpoint.every_seconds=0.1 -cd mine -cn robot -m"
    process = start(f"{line} hydra/launcher=submitit_local hydra.sweep.dir=sweep")
    run = Run(Path("sweep/seed=0"))
    wait_until((run.path / "checkpoints/last.pt").exists)
    Path("mine/robot.yaml").write_text("algo: {gamma: 0.5}")
    first_job(process).send_signal(signal.SIGUSR2)
    wait_until(lambda: process.poll() is not None or "resumed" in run.meta)
    assert process.poll() is None, finish(process)
    wait_until(lambda: first_job(process)).kill()
    result = finish(process)
    assert result.status == 1 and re.search("seed=0 +unfinished", result.out), result
