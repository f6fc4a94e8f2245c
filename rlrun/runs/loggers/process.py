"""Starts a logger's process, and reports how it fared."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlrun.core.files import read_json
from rlrun.core.signals import JOB_SIGNALS, blocking_signals
from rlrun.runs.folder import Run

_SECONDS_TO_FINISH = 60.0
_SECONDS_AFTER_A_STOP = 5.0


def logger_file(run: Run, name: str, suffix: str) -> Path:
    return run.path / "loggers" / f"{name}{suffix}"


class LoggerProcess:
    """It sends the rest and ends once its input closes, which a kill of this process does too."""

    def __init__(self, name: str, run: Run, note: Callable[[str], None]) -> None:
        self._name, self._run, self._note = name, run, note
        self._log, self._has_noted = logger_file(run, name, ".log"), False
        self._log.parent.mkdir(exist_ok=True)
        with self._log.open("ab") as log, blocking_signals(JOB_SIGNALS):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlrun.runs.loggers", name, run.path.absolute()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def note_failure(self) -> None:
        if self._process.poll() and not self._has_noted:
            self._has_noted = True
            *_, cause = "", *self._log.read_text(errors="replace").strip().splitlines()
            self._note(
                f"The {self._name} logger failed, and training goes on without it: {cause} "
                f"See {self._log}. A resume sends what it missed."
            )

    def close_input(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def wait(self, deadline: float) -> None:
        try:
            self._process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self._note(f"The {self._name} logger goes on sending in the background.")
        self.note_failure()
        if url := read_record(self._run, self._name).get("url"):
            self._note(f"{self._name}: {url}")


def read_record(run: Run, name: str) -> dict[str, Any]:
    """The logger's id for the run, and the last step that it has been sent."""
    path = logger_file(run, name, ".json")
    return read_json(path) if path.exists() else {"id": None, "step": 0}


def catch_up_loggers(names: Sequence[str], run: Run, note: Callable[[str], None]) -> None:
    """Send a finished run to those that do not have all of it."""
    steps = run.summary["steps"]
    behind = [name for name in names if read_record(run, name).get("finished_at") != steps]
    finish_loggers([LoggerProcess(name, run, note) for name in dict.fromkeys(behind)], run)


def finish_loggers(loggers: Sequence[LoggerProcess], run: Run) -> None:
    for logger in loggers:
        logger.close_input()
    deadline = time.monotonic() + (_SECONDS_TO_FINISH if run.is_finished else _SECONDS_AFTER_A_STOP)
    for logger in loggers:
        logger.wait(deadline)
