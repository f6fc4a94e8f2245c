"""Where built steps are kept on disk, and what tells one from another."""

import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import torch

from rlrun.engine.recording import Program


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlrun"
    return Path(os.environ.get("RLRUN_CACHE_DIR") or default).absolute()


def cache_key(program: Program, threads: int) -> str:
    """A digest of everything that the built library depends on."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    torch_build = (str(torch.__version__), torch.version.git_version)
    parts = (program, threads, torch_build, compiler_identity(), sources)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def compiler_identity() -> str | None:
    """The C++ compiler's version and this CPU's features, or None without a working compiler."""
    return _predefined_macros(
        os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    )


@functools.cache
def _predefined_macros(compiler: str) -> str | None:
    command = [compiler, "-march=native", "-x", "c++", "-dM", "-E", os.devnull]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    return "\n".join(sorted(listing.splitlines()))


def find_intact(entry: Path) -> Path | None:
    """An entry's files are named by their own digest, since loading a damaged one can crash."""
    whole = (library for library in entry.glob("*.so") if schedule_of(library).exists())
    return next((library for library in whole if library.stem == _digest(library)), None)


def store(library: Path, entry: Path) -> None:
    """Move a library that was just built, and its schedule, into their entry."""
    name = _digest(library)
    for file in (schedule_of(library), library):
        file.replace(entry / f"{name}{file.suffix}")


def schedule_of(library: Path) -> Path:
    return library.with_suffix(".schedule")


def _digest(library: Path) -> str:
    return hashlib.sha256(library.read_bytes() + schedule_of(library).read_bytes()).hexdigest()[:32]
