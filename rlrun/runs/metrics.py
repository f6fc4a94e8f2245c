"""Logs iterations to `metrics.jsonl` and TensorBoard, each step exactly once."""

import contextlib
import json
import math
import os
import time
from collections.abc import Mapping
from typing import Any

from rlrun.runs.folder import METRICS, Run
from rlrun.runs.tensorboard import PREFIX, EventFile


class MetricsLog:
    """Opening the log cuts it back to `step`: what came later is about to be trained again."""

    def __init__(self, run: Run, config: Mapping[str, Any], step: int) -> None:
        kept = [row for row in run.metrics if row["step"] <= step]
        self._file = (run.path / METRICS).open("ab")
        self._file.truncate(sum(len(_line(row)) for row in kept))
        # An event file cannot be cut, and not every reader honours a purge, so it is made anew.
        outdated = list(run.path.glob(f"{PREFIX}*.rlrun"))
        self.events = EventFile(run.path)
        # The name comes first, as the table cuts it short. Equal names would merge into one row.
        self.events.add_hyperparameters(config, f"{run.path.name} in {run.path.absolute().parent}")
        self._clock_zero = time.time() - (kept[-1]["seconds"] if kept else 0)
        for row in kept:
            self._add_events(row)
        self.events.flush()
        for path in outdated:
            path.unlink()

    def add(self, step: int, seconds: float, scalars: Mapping[str, float]) -> None:
        # JSON has no NaN, and a simulator's own metrics may hold one.
        finite = {tag: value for tag, value in scalars.items() if math.isfinite(value)}
        row = {"step": step, "seconds": round(seconds, 4), **finite}
        self._file.write(_line(row))
        self._file.flush()
        self._add_events(row)
        self.events.flush()

    def sync(self) -> None:
        """Put the log on the disk, so that no checkpoint is ever ahead of it."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        # All was flushed when written, so only a write that has failed already can fail here.
        for file in (self._file, self.events):
            with contextlib.suppress(OSError):
                file.close()

    def _add_events(self, row: dict[str, Any]) -> None:
        scalars = {tag: value for tag, value in row.items() if tag not in ("step", "seconds")}
        self.events.add_scalars(row["step"], scalars, self._clock_zero + row["seconds"])


def _line(row: dict[str, Any]) -> bytes:
    return json.dumps(row).encode() + b"\n"
