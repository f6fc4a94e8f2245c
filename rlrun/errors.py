"""The failures that rlrun reports in plain words, each with its exit status."""

import signal


class RlrunError(Exception):
    """A failure whose message says all that the user needs, so no traceback is shown."""

    exit_status = 1


class UsageError(RlrunError, ValueError):
    """The user's input is wrong. The message names the key, the value and the fix."""

    exit_status = 2


class RunError(RlrunError):
    """A valid run could not go on."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work. As an interrupt, it passes `except Exception`."""

    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
        self.exit_status = 128 + signal_number


def describe(error: BaseException) -> str:
    """The message of an error, led by its type unless rlrun wrote it for the user."""
    return str(error) if isinstance(error, RlrunError) else f"{type(error).__name__}: {error}"
