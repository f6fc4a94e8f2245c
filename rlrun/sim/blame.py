"""Tells an environment's own failure from a stop that came from outside while it ran."""

import traceback

from rlrun.core.signals import is_from_signal_handler
from rlrun.errors import describe

# What an env's code can fail with. It may also call sys.exit.
FAILURES = (Exception, SystemExit)


def pass_on_stop(error: BaseException) -> None:
    """Re-raise a signal handler's exception, even if the env has wrapped it in its own error."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt) or is_from_signal_handler(cause):
            raise cause from None
        cause = cause.__context__


def describe_failure(error: BaseException) -> str:
    """The error with its file and line, and with that line's code if it has no message."""
    # `gymnasium.make` raises a constructor's TypeError anew.
    origin = error.__cause__ if type(error.__cause__) is type(error) else error
    place = traceback.extract_tb((origin or error).__traceback__)[-1]
    code = "" if str(error) else place.line or ""
    return f"{describe(error)}{code} (at {place.filename}:{place.lineno})"
