"""Slurm's launcher, through submitit's local executor."""

import signal
from pathlib import Path

import psutil
import pytest

from harness import TINY, assert_same_run, finish, start, wait_until

pytestmark = pytest.mark.slow


def test_a_requeued_job_continues_its_run(train):
    settings = "steps=25600 checkpoint.every_seconds=0.2"
    launcher = "hydra/launcher=submitit_local hydra.launcher.timeout_min=9"
    process = start(f"train {TINY['ppo']} {settings} -m seed=0,1 {launcher} hydra.sweep.dir=sweep")
    wait_until(Path("sweep/seed=0/checkpoints/last.pt").exists)
    (job,) = [
        child
        for child in psutil.Process(process.pid).children(recursive=True)
        if any("seed=0/metrics" in file.path for file in child.open_files())
    ]
    job.send_signal(signal.SIGUSR2)  # Slurm's notice of a time-out or a preemption
    result = finish(process)
    assert result.status == 0, result
    logs = "".join(path.read_text() for path in Path("sweep/.submitit").rglob("*.out"))
    assert "seed=0: Resuming from step" in logs
    assert_same_run("sweep/seed=0", train(settings))
