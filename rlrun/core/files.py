"""Writes that leave the old file or the new one, whenever the process dies."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rlrun.errors import UsageError

PARTIAL = ".partial"


@contextlib.contextmanager
def staged(path: Path) -> Iterator[IO[bytes]]:
    """A file beside `path`, at `partial_of(path)`, that is on the disk when the block ends."""
    try:
        with partial_of(path).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        partial_of(path).unlink(missing_ok=True)
        raise


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}{PARTIAL}")


def write_atomically(path: Path, data: bytes | memoryview) -> None:
    with staged(path) as file:
        file.write(data)
    partial_of(path).replace(path)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    if not isinstance(value, dict):
        raise UsageError(f"{path} is damaged: it holds no keys.")
    return value


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")
