"""Runs steps as native CPU libraries, which are built once and kept on disk."""

import copyreg
import functools
import hashlib
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from filelock import FileLock

from rlrun.engine.recording import Program, record
from rlrun.engine.step import Step

_BUILD_SOURCES = ("build.py", "rewrites.py")


class CompileError(Exception):
    """The compiler failed."""


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rlrun"
    return Path(os.environ.get("RLRUN_CACHE_DIR") or default).absolute()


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


def cache_key(program: Program, threads: int) -> str:
    """A digest of everything that the built library depends on."""
    sources = [Path(__file__).with_name(name).read_bytes() for name in _BUILD_SOURCES]
    torch_build = (str(torch.__version__), torch.version.git_version)
    parts = (program, threads, torch_build, compiler_identity(), sources)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def compile_steps(steps: Sequence[Step], threads: int, on_build: Callable[[], None]) -> None:
    """Make each step run compiled code. `on_build` is called if any has to be built first."""
    recordings = [record(step.function) for step in steps]
    libraries = [cache_folder() / cache_key(program, threads) for program, _ in recordings]
    missing = {
        library: program
        for library, (program, _) in zip(libraries, recordings, strict=True)
        if _find_intact(library) is None
    }
    if missing:
        on_build()
        try:
            _build_all(missing, threads)
        except OSError as error:
            raise CompileError(f"{error}; RLRUN_CACHE_DIR moves the cache") from error
    for step, library, (_, tensors) in zip(steps, libraries, recordings, strict=True):
        # The public loader would import the whole compiler, which takes over a second.
        runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(_find_intact(library)), 1)
        step.run = functools.partial(runner.run, tensors)


def _find_intact(library: Path) -> Path | None:
    """A library's file is named by its own digest, since loading a damaged one can crash."""
    return next((file for file in library.glob("*.so") if file.stem == _digest(file)), None)


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:32]


def _build_all(programs: dict[Path, Program], threads: int) -> None:
    """Build side by side, each in a process that takes the compiler's memory away with it."""
    with ExitStack() as stack:
        builds = []
        for library in sorted(programs):  # every run locks in this order, so none can deadlock
            library.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(library / "lock"))
            if _find_intact(library) is None:  # unless another run built it while we waited
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=library)))
                process = _start_build(programs[library], threads, scratch)
                stack.callback(_end_build, process)
                builds.append((library, scratch, process))
        for library, scratch, process in builds:
            if process.wait() != 0:
                log = (scratch / "log").replace(library / "failed.log")
                raise CompileError(f"the compiler failed, and its output is in {log}")
            built = scratch / "step.so"
            built.replace(library / f"{_digest(built)}.so")


def _start_build(program: Program, threads: int, scratch: Path) -> subprocess.Popen[bytes]:
    with (scratch / "program.pickle").open("wb") as file:
        pickler = pickle.Pickler(file)
        # A memory format names no module, and pickle would take any that has imported torch.
        by_name = {torch.memory_format: lambda value: (pkgutil.resolve_name, (str(value),))}
        pickler.dispatch_table = copyreg.dispatch_table | by_name
        pickler.dump((program, threads))
    with (scratch / "log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.engine.build", str(scratch)],
            env={**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )


def _end_build(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
