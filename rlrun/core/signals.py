"""Turns a signal into a stop at a safe moment, and tells such a stop from an error."""

import contextlib
import functools
import itertools
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

from rlrun.errors import Stopped

# How long work in progress may take to finish before it is abandoned.
_GRACE_SECONDS = 2.0

# What a scheduler or a terminal may send to every process of a job.
JOB_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)

_rescues: list[Callable[[], None]] = []


@contextlib.contextmanager
def handling_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Only the main thread receives signals, so in any other this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = filter(_may_handle, JOB_SIGNALS if is_main else ())
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _may_handle(number: int) -> bool:
    present = signal.getsignal(number)
    package = getattr(present, "__module__", "").partition(".")[0]
    if number in (signal.SIGINT, signal.SIGTERM):
        return package != "submitit"  # which outlives a preemption's SIGTERM to requeue its job
    # The others are taken only if they would end the process, so `nohup` keeps its effect.
    return present is signal.SIG_DFL or package == "rlrun"


def stop_at_once(number: int, frame: Any) -> None:
    """The handler for work that has nothing to save."""
    raise Stopped(number)


@contextlib.contextmanager
def blocking_signals(numbers: Iterable[int]) -> Iterator[None]:
    """Hold signals back until the block ends. Processes started in it inherit the blocking."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def outlive_job_signals() -> None:
    """Ignore the signals sent to a whole job: the parent needs this helper while it saves."""
    for number in JOB_SIGNALS:
        signal.signal(number, lambda *_: None)  # children would inherit SIG_IGN
    signal.pthread_sigmask(signal.SIG_UNBLOCK, JOB_SIGNALS)


def is_from_signal_handler(error: BaseException) -> bool:
    """Whether it is a stop from outside, raised inside whatever code happened to be running."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    handlers = {_code_of(signal.getsignal(number)) for number in JOB_SIGNALS}
    if any(frame.f_code in handlers for frame in frames):
        return True
    # Any other handler shows by its arguments. But an env may time itself out with one.
    pairs = itertools.pairwise(frames)
    return isinstance(error, SystemExit) and any(itertools.starmap(_is_passed_to, pairs))


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") else type(handler).__call__
    return getattr(function, "__code__", None) if callable(handler) else None


def _is_passed_to(interrupted: FrameType, handler: FrameType) -> bool:
    values = list(handler.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return any(value is interrupted for value in values)


@contextlib.contextmanager
def rescuing(save: Callable[[], None]) -> Iterator[None]:
    """If the block gets stuck where no signal reaches it, another thread calls `save`."""
    _rescues.append(save)
    try:
        yield
    finally:
        _rescues.remove(save)


def run_rescues() -> None:
    for save in reversed(_rescues):
        save()


class StopRequest:
    """The first signal asks for a stop after the present iteration.

    A second one, or the end of the grace period, raises `Stopped`, but only inside `abandonable`
    blocks, so never in the middle of a write.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self._is_urgent = False
        self._may_raise = False
        self._timer: threading.Timer | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with handling_signals(self._on_signal):
            try:
                yield
            finally:
                if self._timer:
                    self._timer.cancel()
                    self._timer.join()

    @contextlib.contextmanager
    def abandonable(self) -> Iterator[None]:
        self._may_raise = True
        try:
            self._raise_if_urgent()
            yield
        finally:
            self._may_raise = False

    def _on_signal(self, number: int, frame: Any) -> None:
        if self.signal_number:
            self._is_urgent = True
            self._raise_if_urgent()
            return
        self.signal_number = number
        # A real signal, since only that wakes a main thread that is waiting on a hung env.
        again = (threading.get_ident(), number)
        self._timer = threading.Timer(_GRACE_SECONDS, signal.pthread_kill, again)
        self._timer.start()

    def _raise_if_urgent(self) -> None:
        if self._is_urgent and self._may_raise:
            self._may_raise = False
            raise Stopped(self.signal_number)
