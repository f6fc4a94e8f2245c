"""Notices that an environment in this process has stopped answering, and interrupts it."""

import contextlib
import ctypes
import itertools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from rlrun.core.signals import run_rescues
from rlrun.errors import RunError

# Few programs use it, and it is ignored where it has no handler.
HANG_SIGNAL = signal.SIGURG
# Looks are counted, and not seconds, so that a suspended job does not wake up as a hung one.
LOOKS_PER_TIMEOUT = 10

_INTERRUPTS = 10
_SECONDS_PER_INTERRUPT = 0.3
_DEBUGGERS = {"bdb", "pdb", "pydevd", "_pydevd_bundle", "debugpy"}


class Hung(BaseException):
    """Raised inside the env. It is no `Exception`, so that a loop that retries lets it pass."""


class HangWatch:
    """Raises `Hung` in the thread that made it, once `progress()` has been the same for too long.

    `progress()` is None while no env is being called. Only a background thread reads it, so the
    calls themselves pay nothing.
    """

    def __init__(self, timeout: float, progress: Callable[[], object]) -> None:
        self._timeout, self._progress = timeout, progress
        self._watched = threading.current_thread()
        self._stuck_at: object = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="rlrun hang watch", daemon=True)
        self._thread.start()
        if self._watched is threading.main_thread():
            _main_thread_watches.add(self)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        _main_thread_watches.discard(self)

    @property
    def is_stuck(self) -> bool:
        return self._stuck_at is not None and self._progress() == self._stuck_at

    def _watch(self) -> None:
        progress, quiet = None, 0
        while not self._closed.wait(self._timeout / LOOKS_PER_TIMEOUT):
            before, progress = progress, self._progress()
            is_quiet = progress is not None and progress == before and not self._is_debugged()
            quiet = quiet + 1 if is_quiet else 0
            if quiet == LOOKS_PER_TIMEOUT:
                self._stuck_at = progress
                self._interrupt()

    def _interrupt(self) -> None:
        is_main, thread = self._watched is threading.main_thread(), self._watched.ident or 0
        for _ in range(_INTERRUPTS):
            if is_main:
                signal.pthread_kill(thread, HANG_SIGNAL)  # which also ends a sleep or a read
            else:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(Hung)
                )
            if self._closed.wait(_SECONDS_PER_INTERRUPT) or not self.is_stuck:
                return
        frame = next(self._frames())
        print(
            f"Error: An env hung where it cannot be interrupted: {silence(self._timeout)} "
            f"(at {frame.f_code.co_filename}:{frame.f_lineno}).",
            file=sys.stderr,
            flush=True,
        )
        run_rescues()
        if is_main and not hasattr(sys, "ps1"):  # a notebook holds other work
            os._exit(RunError.exit_status)

    def _frames(self) -> Iterator[FrameType]:
        innermost = sys._current_frames().get(self._watched.ident or 0)
        return (frame for frame, _ in traceback.walk_stack(innermost) if innermost)

    def _is_debugged(self) -> bool:
        names = (str(frame.f_globals.get("__name__")) for frame in self._frames())
        return any(name.partition(".")[0] in _DEBUGGERS for name in names)


class Calls:
    """The progress of code that calls an env by itself, outside of a batch."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self.current: int | None = None

    def __call__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self.current = next(self._numbers)
        try:
            return function(*arguments, **options)
        finally:
            self.current = None


@contextlib.contextmanager
def watching_calls(timeout: float, doing: str) -> Iterator[Calls]:
    """Gives a function that makes a call, and fails the block if one takes over `timeout`."""
    calls = Calls()
    with contextlib.closing(HangWatch(timeout, lambda: calls.current)):
        try:
            yield calls
        except Hung as hung:
            raise RunError(f"The env hung {doing}: {describe_hang(hung, timeout)}") from None


def silence(timeout: float) -> str:
    return f"no answer for env.timeout={timeout:g} s"


def describe_hang(hung: Hung, timeout: float) -> str:
    places = traceback.extract_tb(hung.__traceback__)
    place = [each for each in places if each.filename != __file__][-1]
    return f"{silence(timeout)} (at {place.filename}:{place.lineno})."


class _MainThreadWatches:
    """They share one signal handler, which is in place while there are any."""

    def __init__(self) -> None:
        self._watches: set[HangWatch] = set()
        self._earlier_handler: Any = None

    def add(self, watch: HangWatch) -> None:
        if not self._watches:
            self._earlier_handler = signal.signal(HANG_SIGNAL, self._on_signal)
        self._watches.add(watch)

    def discard(self, watch: HangWatch) -> None:
        if self._watches == {watch}:
            signal.signal(HANG_SIGNAL, self._earlier_handler or signal.SIG_DFL)
        self._watches.discard(watch)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if any(watch.is_stuck for watch in self._watches):
            raise Hung


_main_thread_watches = _MainThreadWatches()
