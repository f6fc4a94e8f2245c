"""Turns SIGINT and SIGTERM into a stop at a safe moment."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from rlrun.errors import Stopped

# How long work in progress may take to finish before it is abandoned.
_GRACE_SECONDS = 2.0


@contextlib.contextmanager
def handling_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Only the main thread receives signals, so in any other this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT] if _host_handles_sigterm() else [signal.SIGINT, signal.SIGTERM]
    previous = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _host_handles_sigterm() -> bool:
    """submitit has to outlive a preemption's SIGTERM in order to requeue its job."""
    return getattr(signal.getsignal(signal.SIGTERM), "__module__", "").startswith("submitit")


def stop_at_once(number: int, frame: Any) -> None:
    """The handler for work that has nothing to save."""
    raise Stopped(number)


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
