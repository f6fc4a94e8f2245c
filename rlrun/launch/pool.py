"""Runs jobs side by side on this machine, each in a process of its own."""

import contextlib
import functools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from rlrun.core.display import Display, Status
from rlrun.core.machine import usable_cores
from rlrun.core.signals import handling_signals
from rlrun.errors import Stopped
from rlrun.launch.jobs import Job
from rlrun.launch.restarts import STUCK, checkpoint_stamp, is_stuck
from rlrun.launch.worker import Outcome, share_of_machine, work

Event = Status | str | Outcome  # a string is a note

_SECONDS_FOR_SERVER_TO_END = 0.5
_SECONDS_BETWEEN_STATUSES = 0.2

# These mean that the process crashed. Any other signal comes from outside.
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
# The exit status that multiprocessing reports for every job once the fork server has been killed.
_STATUS_UNKNOWN = 255


@dataclass
class _Running:
    job: Job
    process: Any
    cores: int
    gpu: int
    starts: list[int]  # the run's checkpoint stamp at each start so far
    outcome: Outcome | None = None
    is_told_to_stop: bool = False


class Pool:
    """Use it as a context: a signal then reaches every job, and ends in `Stopped`.

    A job that something else stops or kills is started again, and goes on from its checkpoint.
    """

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("forkserver")
        self._running: dict[Connection, _Running] = {}
        self._signal_number = 0
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Pool":
        self._stack.enter_context(handling_signals(self._on_signal))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._stack:
            for running in self._running.values():
                self.stop(running.job)
            while self._running:
                list(self.events())
        if self._signal_number and kind is None:
            raise Stopped(self._signal_number)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def is_stopping(self) -> bool:
        return bool(self._signal_number)

    def has_room(self, job: Job | None = None) -> bool:
        """Whether `job`, or else a job of one core, can start now."""
        taken = sum(running.cores for running in self._running.values())
        fits = taken + (_cores_of(job) if job else 1) <= usable_cores()
        return not self.is_stopping and (fits or not self._running)

    def start(self, job: Job, earlier_starts: Sequence[int] = ()) -> None:
        starts = [*earlier_starts, checkpoint_stamp(job.run)]
        in_use = [running.gpu for running in self._running.values()]
        gpu = min(range(max(1, torch.cuda.device_count())), key=in_use.count)
        ours, theirs = self._context.Pipe(duplex=False)
        launch = functools.partial(self._context.Process, target=_work, args=(job, gpu, theirs))
        try:
            (process := launch()).start()
        except (EOFError, ConnectionError):  # the fork server was killed, and now starts anew
            time.sleep(_SECONDS_FOR_SERVER_TO_END)
            (process := launch()).start()
        theirs.close()
        self._running[ours] = _Running(job, process, _cores_of(job), gpu, starts)
        if self._signal_number:  # it came while the process was starting
            process.terminate()

    def stop(self, job: Job) -> None:
        """Have a job save and end."""
        for running in self._running.values():
            if running.job is job:
                running.is_told_to_stop = True
                running.process.terminate()

    def events(self) -> Iterator[tuple[Job, Event]]:
        """Wait for news from the running jobs. A job's last event is its `Outcome`."""
        for connection in wait(list(self._running)):
            assert isinstance(connection, Connection)
            running = self._running[connection]
            try:
                event = connection.recv()
            except (EOFError, OSError):  # the second if it died in the middle of a message
                running.process.join()
                del self._running[connection]
                connection.close()
                yield running.job, self._end_or_restart(running)
                continue
            if isinstance(event, Outcome):
                running.outcome = event
            else:
                yield running.job, event

    def _end_or_restart(self, ended: _Running) -> Event:
        if ended.outcome and ended.outcome.status != "interrupted":
            return ended.outcome
        if self.is_stopping or ended.is_told_to_stop:
            return Outcome("interrupted")
        outcome = ended.outcome or _outcome_of_exit(ended.process.exitcode)
        if outcome.status == "failed":
            return outcome
        if is_stuck(ended.job.run, ended.starts):
            return Outcome("interrupted", f"{outcome.problem} {STUCK}")
        self.start(ended.job, ended.starts)
        return f"{outcome.problem} Starting it again."

    def _on_signal(self, number: int, frame: Any) -> None:
        self._signal_number = self._signal_number or number
        for running in list(self._running.values()):
            running.process.terminate()


def _cores_of(job: Job) -> int:
    """A job with a single live env runs alone, since another could not open it."""
    config = job.config or job.run.config
    is_alone = getattr(config.env, "single", False) is True
    return usable_cores() if is_alone else share_of_machine(config).cores


def _outcome_of_exit(status: int) -> Outcome:
    if status == _STATUS_UNKNOWN:
        return Outcome("interrupted", "Its process has ended, and the cause is not known.")
    if status >= 0:
        return Outcome("failed", f"Its process exited with {status}.")
    cause = f"Its process was ended by {signal.Signals(-status).name}."
    return Outcome("failed" if -status in _CRASHES else "interrupted", cause)


class _Sender(Display):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last_time = 0.0

    def note(self, message: str) -> None:
        self._connection.send(message)

    def busy(self, activity: str) -> None:
        self._connection.send(activity)

    def status(self, status: Status) -> None:
        is_due = time.monotonic() - self._last_time > _SECONDS_BETWEEN_STATUSES
        if is_due or status.eval_step == status.step:
            self._last_time = time.monotonic()
            self._connection.send(status)


def _work(job: Job, gpu: int, connection: Connection) -> None:
    os.setpgid(0, 0)  # Ctrl-C comes once, through the pool, and not from the terminal as well
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        outcome = work(job, gpu, _Sender(connection))
    except Stopped as stop:
        outcome = _outcome_of_exit(-stop.signal_number)
    connection.send(outcome)


def _end_with_parent() -> None:
    """An orphan would hold its folder's lock against the sweep's next start."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)
