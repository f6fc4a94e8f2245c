"""A logger's process: `python -m rlrun.runs.loggers NAME RUN`, until its input closes."""

import contextlib
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from rlrun.core.files import write_json
from rlrun.core.signals import outlive_job_signals
from rlrun.errors import describe
from rlrun.runs.folder import CLIP, METRICS, Run, numeric_row
from rlrun.runs.loggers.process import logger_file, read_record
from rlrun.runs.loggers.services import SERVICES

_SECONDS_BETWEEN_LOOKS = 2.0
_MOST_SECONDS_ALONE = 600.0


def follow(name: str, run: Run, has_ended: threading.Event) -> None:
    """A row is sent once, even if a resume has trained its step again."""
    path, record = logger_file(run, name, ".json"), read_record(run, name)
    service = SERVICES[name](run, record["id"])
    write_json(path, record := record | {"id": service.id, "url": service.url})
    with (run.path / METRICS).open("rb") as metrics:
        is_last = False
        while not is_last:
            is_last = has_ended.wait(_SECONDS_BETWEEN_LOOKS)
            if rows := [row for row in _new_rows(metrics) if row["step"] > record["step"]]:
                service.add_rows(sorted(rows, key=lambda row: row["step"]))
                write_json(path, record := record | {"step": max(row["step"] for row in rows)})
    if run.is_finished and (run.path / CLIP).exists():
        service.add_clip(run.path / CLIP)
    service.finish(run.summary)
    write_json(path, record | {"finished_at": run.summary["steps"] if run.is_finished else None})


def _new_rows(metrics: IO[bytes]) -> Iterator[dict[str, Any]]:
    while (line := metrics.readline()).endswith(b"\n"):
        with contextlib.suppress(ValueError, AttributeError):  # a line of the user's own
            if row := numeric_row(json.loads(line)):
                yield row
    metrics.seek(-len(line), os.SEEK_CUR)


def _await_end(has_ended: threading.Event) -> None:
    os.read(0, 1)
    has_ended.set()
    time.sleep(_MOST_SECONDS_ALONE)
    os._exit(1)


if __name__ == "__main__":
    outlive_job_signals()
    name, run, has_ended = sys.argv[1], Run(Path(sys.argv[2])), threading.Event()
    threading.Thread(target=_await_end, args=(has_ended,), daemon=True).start()
    try:
        # The logger of a killed run may still be sending.
        with FileLock(logger_file(run, name, ".lock")):
            follow(name, run, has_ended)
    except Exception as error:
        traceback.print_exc()
        print(" ".join(describe(error).split()), flush=True)
        os._exit(1)  # so that this stays the last line
