"""Shows training as it goes: a live bar in a terminal, and plain lines anywhere else."""

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn

from rlrun.core import formats
from rlrun.core.display import Display, Status, SweepDisplay
from rlrun.core.reports import INFO
from rlrun.terminal.console import console, say, warn

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_OF_SILENCE = 2.0
_VALUES_SHOWN = 3

T = TypeVar("T")


def is_main_rank() -> bool:
    """Under torchrun, only one process speaks."""
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


class _Pace:
    """Describes a status, with the time left at the pace since the first one."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None

    def describe(self, status: Status) -> str:
        now = time.monotonic()
        start_time, start_step = self._first = self._first or (now, status.step)
        made, left = status.step - start_step, max(0, status.total - status.step)
        seconds = left * (now - start_time) / made if made else left / status.steps_per_second
        values = itertools.islice(status.values.items(), _VALUES_SHOWN)
        return (
            f"step {formats.count(status.step)}/{formats.count(status.total)}  "
            f"return {formats.score(status.train_return)}  "
            f"eval {formats.score(status.eval_return)}  "
            f"{formats.count(status.steps_per_second)} steps/s  {formats.duration(seconds)} left"
        ) + "".join(f"  {_short_name(tag)} {formats.score(value)}" for tag, value in values)


def _short_name(tag: str) -> str:
    name = "success" if tag == "train/success_rate" else tag.removeprefix(INFO)
    return "".join(filter(str.isprintable, name))


class _Throttle:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, -seconds

    def is_due(self) -> bool:
        is_due = time.monotonic() - self._last >= self._seconds
        if is_due:
            self._last = time.monotonic()
        return is_due


def with_progress(items: Sequence[T], activity: str) -> Iterator[T]:
    """Yields `items`, and says how far it has come if the work on them takes a while."""
    due = time.monotonic() + _SECONDS_OF_SILENCE
    for done, item in enumerate(items):
        if time.monotonic() >= due:
            warn(f"{activity}: {done:,}/{len(items):,}")
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
        yield item


class PlainDisplay(Display):
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._pace, self._throttle = _Pace(), _Throttle(_SECONDS_BETWEEN_LINES)

    def note(self, message: str) -> None:
        with contextlib.suppress(OSError):  # a full disk under a log file must not end the run
            say(self._prefix + message)

    def busy(self, activity: str) -> None:
        self.note(f"{activity}...")

    def status(self, status: Status) -> None:
        if self._throttle.is_due() or status.step >= status.total:
            self.note(self._pace.describe(status))


def _bars() -> Progress:
    columns = (
        SpinnerColumn(),
        BarColumn(bar_width=14),
        TextColumn("{task.description}", markup=False),
    )
    return Progress(*columns, console=console(), transient=True, refresh_per_second=4)


class _LiveDisplay(Display):
    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._bar = bars.add_task("Starting", total=None)
        self._pace, self._throttle = _Pace(), _Throttle(_SECONDS_BETWEEN_UPDATES)

    def note(self, message: str) -> None:
        self._bars.console.print(message, soft_wrap=True)

    def busy(self, activity: str) -> None:
        self._bars.update(self._bar, description=activity)

    def status(self, status: Status) -> None:
        if self._throttle.is_due():
            text = self._pace.describe(status)
            self._bars.update(
                self._bar, description=text, completed=status.step, total=status.total
            )


@contextlib.contextmanager
def open_display() -> Iterator[Display]:
    if not is_main_rank():
        yield Display()
    elif not sys.stdout.isatty():
        yield PlainDisplay()
    else:
        with _bars() as bars:
            yield _LiveDisplay(bars)


class _TerminalSweepDisplay(SweepDisplay):
    """A line for each job that ends and, given `bars`, a live bar for each that runs."""

    def __init__(self, total: int, bars: Progress | None) -> None:
        self._total, self._ended, self._bars = total, 0, bars
        self._paces: dict[Path, _Pace] = {}
        self._job_bars: dict[Path, TaskID] = {}
        self._throttle = _Throttle(2 * _SECONDS_BETWEEN_LINES)
        if bars:
            self._overall = bars.add_task(f"0/{total} jobs", total=total)

    def note(self, message: str) -> None:
        with contextlib.suppress(OSError):
            (self._bars.console if self._bars else console()).print(message, soft_wrap=True)

    def status(self, job: Path, status: Status) -> None:
        text = f"{job.name}  {self._paces.setdefault(job, _Pace()).describe(status)}"
        if self._bars:
            if job not in self._job_bars:
                self._job_bars[job] = self._bars.add_task(text, total=status.total)
            self._bars.update(self._job_bars[job], description=text, completed=status.step)
        elif self._throttle.is_due():
            self.note(text)

    def ended(self, job: Path, status: str, problem: str) -> None:
        self._ended += 1
        counted = f"{self._ended}/{self._total}"
        self.note(f"[{counted}] {job.name} {status}{': ' if problem else ''}{problem}")
        if self._bars:
            self._bars.update(self._overall, description=f"{counted} jobs", completed=self._ended)
            if job in self._job_bars:
                self._bars.remove_task(self._job_bars.pop(job))


@contextlib.contextmanager
def open_sweep_display(total: int) -> Iterator[SweepDisplay]:
    with _bars() if sys.stdout.isatty() else contextlib.nullcontext() as bars:
        yield _TerminalSweepDisplay(total, bars)
