"""Logs of one JSON object a line, which a kill may have cut short and an editor may have saved."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from rlrun.core.files import write_atomically


class Line(NamedTuple):
    number: int
    text: str
    record: dict[str, Any] | None  # None if it is not a JSON object


def read_lines(path: Path) -> list[Line]:
    """All but the blank lines, and a last one whose writing was cut short."""
    try:
        texts = path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    except FileNotFoundError:
        return []
    lines = [Line(number, text, _record(text)) for number, text in enumerate(texts, start=1)]
    # A kill leaves the start of a record, and a power cut may leave zeros.
    if lines[-1].record is None and lines[-1].text.startswith(("{", "\0")):
        lines.pop()
    return [line for line in lines if line.text.strip()]


def write_lines(path: Path, lines: Iterable[Line]) -> None:
    text = "".join(f"{line.text}\n" for line in lines)
    write_atomically(path, text.encode(errors="surrogateescape"))


def _record(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        if isinstance(record := json.loads(text), dict):
            return record
    return None
