"""Runs jobs side by side on this machine, each in a process of its own."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from rlrun.errors import Stopped
from rlrun.launch.jobs import Job
from rlrun.launch.worker import Outcome, share_of_machine, work
from rlrun.machine import usable_cores
from rlrun.reporter import Reporter, Status
from rlrun.signals import handling_signals

Event = Status | str | Outcome  # a string is a note

_SECONDS_BETWEEN_STATUSES = 0.2


@dataclass
class _Running:
    job: Job
    process: Any
    cores: int
    gpu: int
    outcome: Outcome | None = None


class Pool:
    """Use it as a context: SIGINT and SIGTERM then reach every job, and end in `Stopped`."""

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
                running.process.terminate()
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

    def start(self, job: Job) -> None:
        in_use = [running.gpu for running in self._running.values()]
        gpu = min(range(max(1, torch.cuda.device_count())), key=in_use.count)
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_work, args=(job, gpu, theirs))
        process.start()
        theirs.close()
        self._running[ours] = _Running(job, process, _cores_of(job), gpu)
        if self._signal_number:  # it came while the process was starting
            process.terminate()

    def stop(self, job: Job) -> None:
        """Have a job save and end."""
        for running in self._running.values():
            if running.job is job:
                running.process.terminate()

    def events(self) -> Iterator[tuple[Job, Event]]:
        """Wait for news from the running jobs. A job's last event is its `Outcome`."""
        for connection in wait(list(self._running)):
            assert isinstance(connection, Connection)
            running = self._running[connection]
            try:
                event = connection.recv()
            except EOFError:
                running.process.join()
                del self._running[connection]
                connection.close()
                yield running.job, running.outcome or _outcome_of_exit(running.process.exitcode)
                continue
            if isinstance(event, Outcome):
                running.outcome = event
            else:
                yield running.job, event

    def _on_signal(self, number: int, frame: Any) -> None:
        self._signal_number = self._signal_number or number
        for running in list(self._running.values()):
            running.process.terminate()


def _cores_of(job: Job) -> int:
    return share_of_machine(job.config or job.run.config).cores


def _outcome_of_exit(status: int) -> Outcome:
    if status == -signal.SIGTERM:
        return Outcome("interrupted")
    cause = (
        f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    )
    return Outcome("failed", f"Its process {cause}.")


class _Sender(Reporter):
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
    except Stopped:
        outcome = Outcome("interrupted")
    connection.send(outcome)


def _end_with_parent() -> None:
    """An orphan would hold its folder's lock against the sweep's next start."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)
