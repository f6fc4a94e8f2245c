"""Plain text on a console, and the forms in which numbers and tables appear on it."""

import errno
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO, cast

from rich import box
from rich.console import Console
from rich.table import Table


class _Output:
    """A reader that has gone, as after `| head` or a closed terminal, must not end the work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def console(stderr: bool = False) -> Console:
    """Without markup, so that a name such as [64,64] or [bold] stays as it is."""
    stream = sys.stderr if stderr else sys.stdout
    is_terminal = stream.isatty()
    return Console(
        stderr=stderr,
        file=cast(TextIO, _Output(stream)),
        markup=False,
        emoji=False,
        highlight=False,
        width=None if is_terminal else 240,
    )


def say(message: str = "") -> None:
    _Output(sys.stdout).write(f"{message}\n")


def warn(message: str) -> None:
    _Output(sys.stderr).write(f"{message}\n")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` columns are aligned left, and the rest, being numbers, right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(
            title, justify="left" if index < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    console().print(table)
