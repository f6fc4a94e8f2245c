"""Runs rlrun and the peers as whole processes, and takes their time and peak memory."""

import dataclasses
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlrun.runs.folder import Run
from scripts.peers.job import Job

_PEERS_OWN_PYTHON = ".venv-peers/bin/python"


Rows = Iterator[list[str]]


class Failed(Exception):
    """A process ended with an error."""


class Measured(NamedTuple):
    result: Any
    seconds: float
    megabytes: float  # the peak of its largest process


def run(command: Sequence[str], **environment: str) -> Measured:
    """The result is what the command printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise Failed(f"{' '.join(command)} failed:\n{errors.read()}")
        return Measured(out.read(), seconds, usage.ru_maxrss / 1024)


def rlrun(*arguments: str, **environment: str) -> Measured:
    return run([sys.executable, "-m", "rlrun", *arguments], **environment)


def train(overrides: Sequence[str], **environment: str) -> Measured:
    """The result is the run's summary, with a `speed` that counts logging and saving too."""
    with tempfile.TemporaryDirectory() as folder:
        measured = rlrun("train", *overrides, f"hydra.run.dir={folder}", **environment)
        finished = Run(Path(folder))
        summary = finished.summary
        speeds = {"speed": _speed_after(finished, 0), "late_speed": _speed_after(finished, 1 / 4)}
        facts = speeds | {"config": finished.config}
        return measured._replace(result=summary | facts)


def _speed_after(run: Run, share: float) -> float:
    """From the end of the first iteration, as the peers are timed, or after a share of the run.

    A GPU goes on capturing graphs for a few iterations.
    """
    first, *later = (rows := run.metrics)[int(share * len(rows)) :]
    if not later:
        return math.nan
    evaluating = sum(row.get("time/evaluate", 0) for row in later)
    seconds = later[-1]["seconds"] - first["seconds"] - evaluating
    return (later[-1]["step"] - first["step"]) / seconds


def peer(function: str, job: Job, **environment: str) -> Measured:
    given = json.dumps(dataclasses.asdict(job))
    # A GPU machine comes with builds of JAX and torch that suit its driver.
    python = sys.executable if job.device == "cuda" else _PEERS_OWN_PYTHON
    measured = run([python, "-m", "scripts.peers", function, given], **environment)
    return measured._replace(result=json.loads(measured.result.splitlines()[-1]))


def median_of(times: int, measure: Callable[[int], float]) -> float:
    return statistics.median(map(measure, range(times)))
