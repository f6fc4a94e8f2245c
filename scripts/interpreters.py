"""Finds an installed Python of a given version."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def find_python(version: str, uv: list[str]) -> Path | None:
    """A working Python such as "3.13": this one, or one on PATH, of pyenv's or of uv's."""
    for candidate in _candidates(version, uv):
        # pyenv puts a shim on PATH for every version, which fails unless that one is selected.
        if _output([candidate, "--version"]).startswith(f"Python {version}."):
            return Path(candidate)
    return None


def _candidates(version: str, uv: list[str]) -> Iterator[str]:
    yield sys.executable
    if on_path := shutil.which(f"python{version}"):
        yield on_path
    if root := _output(["pyenv", "root"]):
        yield from map(str, sorted(Path(root).glob(f"versions/{version}.*/bin/python")))
    if managed := _output([*uv, "python", "find", "--system", "--no-project", version]):
        yield managed


def _output(command: list[str]) -> str:
    """What the command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
