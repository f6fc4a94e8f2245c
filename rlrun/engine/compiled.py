"""Runs steps as native CPU libraries, which are built once and kept on disk."""

import functools
import hashlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock

from rlrun.engine.native import bind
from rlrun.engine.pickling import write_pickle
from rlrun.engine.recording import Program, record
from rlrun.engine.step import Step

_BUILD_SOURCES = (
    "build.py",
    "driver.py",
    "lowering.py",
    "products.py",
    "rewrites.py",
    "schedule.py",
)
PART_DONE = "part done\n"  # how the building process tells of its progress


class CompileError(Exception):
    """The compiler failed."""


class Order(NamedTuple):
    """A step to build, and where to put the result."""

    name: str
    program: Program
    threads: int
    scratch: Path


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


def compile_steps(
    steps: Sequence[Step], threads: int, cores: int, report: Callable[[str], None]
) -> None:
    """Make each step run compiled code. Any building that it takes is told to `report`."""
    recordings = [[record(lane) for lane in step.lanes] for step in steps]
    assert all(lane.program == lanes[0].program for lanes in recordings for lane in lanes)
    # A lane has one thread to itself.
    wanted = [(lanes[0].program, threads if len(lanes) == 1 else 1) for lanes in recordings]
    libraries = [cache_folder() / cache_key(*each) for each in wanted]
    missing = {
        library: each
        for library, each in zip(libraries, wanted, strict=True)
        if _find_intact(library) is None
    }
    if missing:
        report("Compiling, which is needed only once")
        try:
            _build_all(missing, cores, report)
        except OSError as error:
            raise CompileError(f"{error}; RLRUN_CACHE_DIR moves the cache") from error
    for step, library, lanes in zip(steps, libraries, recordings, strict=True):
        built = _find_intact(library)
        assert built
        schedule = pickle.loads(_schedule_of(built).read_bytes())
        step.run = bind(built, schedule, [lane.tensors for lane in lanes])


def _find_intact(library: Path) -> Path | None:
    """A library's files are named by their own digest, since loading a damaged one can crash."""
    whole = (file for file in library.glob("*.so") if _schedule_of(file).exists())
    return next((file for file in whole if file.stem == _digest(file)), None)


def _schedule_of(built: Path) -> Path:
    return built.with_suffix(".schedule")


def _digest(built: Path) -> str:
    return hashlib.sha256(built.read_bytes() + _schedule_of(built).read_bytes()).hexdigest()[:32]


def _build_all(
    wanted: dict[Path, tuple[Program, int]], cores: int, report: Callable[[str], None]
) -> None:
    with ExitStack() as stack:
        orders = []
        for library in sorted(wanted):  # every run locks in this order, so none can deadlock
            library.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(library / "lock"))
            if _find_intact(library) is None:  # unless another run built it while we waited
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=library)))
                orders.append(Order(f"step_{library.name}", *wanted[library], scratch))
        if orders:
            _run_compiler(_balanced_groups(orders, cores), orders[0].scratch, report)
        for order in orders:
            built = order.scratch / "step.so"
            name = _digest(built)
            for file in (_schedule_of(built), built):
                file.replace(order.scratch.with_name(name + file.suffix))


def _balanced_groups(orders: list[Order], most: int) -> list[list[Order]]:
    def size(*some: Order) -> int:
        return sum(len(order.program.calls) for order in some)

    groups: list[list[Order]] = [[] for _ in range(min(most, len(orders)))]
    for order in sorted(orders, key=size, reverse=True):
        min(groups, key=lambda group: size(*group)).append(order)
    return groups


def _run_compiler(groups: list[list[Order]], scratch: Path, report: Callable[[str], None]) -> None:
    """In a process of its own, which takes the compiler's memory away with it."""
    listing, log = scratch / "orders.pickle", scratch / "log"
    write_pickle(listing, groups)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.engine.build", listing],
            env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            text=True,
            process_group=0,
        )
    parts = sum(len(orders) + 1 for orders in groups)  # each step, and each library
    try:
        assert process.stdout
        with process.stdout as lines:
            for done, _ in enumerate((line for line in lines if line == PART_DONE), start=1):
                report(f"Compiled {done} of {parts} parts")
        if process.wait() != 0:
            kept = log.replace(scratch.with_name("failed.log"))
            raise CompileError(f"the compiler failed, and its output is in {kept}")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
