"""What the commands share: their options, and how they stop and print."""

import contextlib
import ctypes
import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rlrun.core.signals import handling_signals, stop_at_once
from rlrun.errors import Stopped, UsageError

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[OVERRIDES]...", help="Settings, as key=value.")
]
CheckpointOption = Annotated[str, typer.Option(metavar="best|last|FILE", help="Which policy.")]
CheckpointsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="best|last|all|FILE", help="Which policy. Repeat it to compare several."),
]
RunsArgument = Annotated[
    list[str], typer.Argument(metavar="RUN...", help="Runs, and any overrides as key=value.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document and nothing else.")
]


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """End with the status that a shell expects after a signal."""
    try:
        with handling_signals(stop_at_once):
            yield
    except Stopped as stop:
        raise typer.Exit(stop.exit_status) from None


@contextlib.contextmanager
def keeping_stdout_clean() -> Iterator[None]:
    """What an environment or a library prints must not mix with the command's result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)  # C code, such as MuJoCo's, writes to the descriptor
    try:
        with stoppable(), contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from None


def runs_and_overrides(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """A sweep's folders have = in their names, so only what is not a folder is an override."""
    overrides = [item for item in arguments if "=" in item and not os.path.lexists(item)]
    folders = [Path(item) for item in arguments if item not in overrides]
    if not folders:
        raise UsageError(f"There is no run's folder among: {' '.join(arguments)}")
    return folders, overrides


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def quoted(path: object) -> str:
    """A path as it can be pasted into a shell."""
    return shlex.quote(str(path))
