"""The on-disk cache of built steps: its keys, locks and eviction."""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from filelock import FileLock

MOST_BYTES = 1_000_000_000

_KEY_LENGTH = 32
_SECONDS_IN_USE = 60  # an entry this fresh may be about to be loaded


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlrun"
    return Path(os.environ.get("RLRUN_CACHE_DIR") or default).absolute()


def cache_key(*parts: object) -> str:
    """A digest of `parts`, and of all else that built code depends on."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]
    torch_build = (str(torch.__version__), torch.version.git_version)
    everything = (parts, torch_build, compiler_identity(), sources)
    return hashlib.sha256(repr(everything).encode()).hexdigest()[:_KEY_LENGTH]


def use_entry(*parts: object) -> Path:
    """The folder for these parts, marked as used just now if it exists."""
    entry = cache_folder() / cache_key(*parts)
    with contextlib.suppress(OSError):
        os.utime(entry)
    return entry


@contextlib.contextmanager
def building(entries: Iterable[Path]) -> Iterator[None]:
    """Be the only process that fills these entries, and make room for them afterwards."""
    with contextlib.ExitStack() as stack:
        for entry in sorted(entries):  # every run locks in this order, so none can deadlock
            entry.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(entry / "lock"))
        yield
    prune()


def prune() -> None:
    """Remove the entries that were used longest ago, until the rest fit in `MOST_BYTES`."""
    entries = []
    for entry in cache_folder().glob("[0-9a-f]" * _KEY_LENGTH):
        with contextlib.suppress(OSError):  # another run may be pruning too
            size = sum(file.stat().st_size for file in entry.rglob("*"))
            entries.append((entry.stat().st_mtime, size, entry))
    total = 0
    for used, size, entry in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES and time.time() - used > _SECONDS_IN_USE:
            discard(entry)


def discard(entry: Path) -> None:
    """Remove an entry, unless a run is filling it."""
    with contextlib.suppress(OSError), FileLock(entry / "lock", timeout=0):
        shutil.rmtree(entry)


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
