"""Logs iterations to `metrics.jsonl` and TensorBoard, each step exactly once."""

import contextlib
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError
from rlrun.runs.folder import METRICS, Run, logged_row
from rlrun.runs.lines import read_lines, write_lines
from rlrun.runs.tensorboard import PREFIX, EventFile, scalar_events


class MetricsLog:
    """Opening the log drops the rows after `step`, which are about to be trained again."""

    def __init__(self, run: Run, config: Mapping[str, Any], step: int) -> None:
        kept = _drop_rows_after(run.path / METRICS, step)
        self._file = (run.path / METRICS).open("ab")
        # The event file is rewritten, since not every reader honours TensorBoard's purge event.
        outdated = sorted(run.path.glob(f"{PREFIX}*.rlrun"))
        self.events = EventFile(run.path)
        # TensorBoard truncates this label and merges equal ones: hence the name, then the path.
        self.events.add_hyperparameters(config, f"{run.path.name} in {run.path.absolute().parent}")
        self._clock_zero = time.time() - (kept[-1]["seconds"] if kept else 0)
        # A step whose row is gone from the log may still be in the events.
        rows = {row["step"]: row for row in kept}
        earlier = {at: event for at, event in scalar_events(outdated).items() if at <= step}
        for at in sorted(rows | earlier):
            if at in rows:
                self._add_events(rows[at])
            else:
                self.events.write(earlier[at])
        self.events.flush()
        for path in outdated:
            path.unlink()

    def add(self, step: int, seconds: float, scalars: Mapping[str, float]) -> None:
        # JSON has no NaN, and a simulator's own metrics may hold one.
        finite = {tag: value for tag, value in scalars.items() if math.isfinite(value)}
        row = {"step": step, "seconds": round(seconds, 4), **finite}
        self._file.write(json.dumps(row).encode() + b"\n")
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


def _drop_rows_after(path: Path, step: int) -> list[dict[str, Any]]:
    """Returns the rows that stay. Other lines stay in the file too: they may be the user's."""
    lines = [(line, logged_row(line)) for line in read_lines(path)]
    if lines and not any(row for _, row in lines):
        raise UsageError(
            f"{path} has no row that can be read. Save it as UTF-8 with one JSON object on each "
            "line, or move it away."
        )
    kept = [(line, row) for line, row in lines if row is None or row["step"] <= step]
    write_lines(path, (line for line, _ in kept))
    return [row for _, row in kept if row]
