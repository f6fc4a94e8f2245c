"""Has the steps that the cache lacks built, in a process that takes the compiler's memory away."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from rlrun.engine.cache import find_intact, store
from rlrun.engine.pickling import write_pickle
from rlrun.engine.recording import Program

PART_DONE = "part done\n"  # how the building process tells of its progress


class CompileError(Exception):
    """The compiler failed."""


class Order(NamedTuple):
    """A step to build, and where to put the result."""

    name: str
    program: Program
    threads: int
    library: Path


def fill_entries(
    wanted: dict[Path, tuple[Program, int]], cores: int, report: Callable[[str], None]
) -> None:
    with ExitStack() as stack:
        orders = {}
        for entry in sorted(wanted):  # every run locks in this order, so none can deadlock
            entry.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(entry / "lock"))
            if find_intact(entry) is None:  # unless another run built it while we waited
                for abandoned in entry.glob("scratch*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                scratch = stack.enter_context(tempfile.TemporaryDirectory("", "scratch", entry))
                orders[entry] = Order(
                    f"step_{entry.name}", *wanted[entry], Path(scratch, "step.so")
                )
        if orders:
            _run_compiler(_balanced_groups([*orders.values()], cores), report)
        for entry, order in orders.items():
            store(order.library, entry)


def _balanced_groups(orders: list[Order], most: int) -> list[list[Order]]:
    def size(*some: Order) -> int:
        return sum(len(order.program.calls) for order in some)

    groups: list[list[Order]] = [[] for _ in range(min(most, len(orders)))]
    for order in sorted(orders, key=size, reverse=True):
        min(groups, key=lambda group: size(*group)).append(order)
    return groups


def _run_compiler(groups: list[list[Order]], report: Callable[[str], None]) -> None:
    scratch = groups[0][0].library.parent
    listing, log = scratch / "orders.pickle", scratch / "log"
    write_pickle(listing, groups)
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.engine.build", listing],
            env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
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
