"""Tells the user's own code from libraries, and finds its line that an error came from."""

import contextlib
import sys
import traceback
from collections.abc import Iterator

from rlrun.errors import RlrunError, UsageError, describe

_LIBRARIES = {"gymnasium", "numpy", "pydantic", "rlrun", "torch", *sys.stdlib_module_names}


def is_users(module: str) -> bool:
    is_generated = module.startswith("namedtuple_")  # the constructor of one
    return not is_generated and module.partition(".")[0] not in _LIBRARIES


def at_users_line(error: BaseException) -> str:
    """` (at FILE:LINE)` for the innermost frame that is the user's, or nothing if none is."""
    places = [
        f" (at {frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users(str(frame.f_globals.get("__name__")))
    ]
    return places[-1] if places else ""


@contextlib.contextmanager
def blaming_user_code(problem: str) -> Iterator[None]:
    """Turn an error that came through the user's code into a `UsageError` with its line."""
    try:
        yield
    except RlrunError:
        raise
    except Exception as error:
        if not (place := at_users_line(error)):
            raise
        raise UsageError(f"{problem}: {describe(error)}{place}") from error
