"""Starts the process that builds native libraries. The compiler's memory goes when it ends."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rlrun.engine.cpu.pickling import write_pickle
from rlrun.engine.failures import CompileError
from rlrun.engine.inductor import build_environment
from rlrun.engine.recording import Program

PART_DONE = "part done\n"  # how the building process tells of its progress


class BuildRequest(NamedTuple):
    """A step to build, and where to put the result."""

    name: str
    program: Program
    threads: int
    library: Path


def build_libraries(
    requests: list[BuildRequest], cores: int, report: Callable[[str], None]
) -> None:
    _run_compiler(_balanced_groups(requests, cores), report)


def _balanced_groups(requests: list[BuildRequest], most: int) -> list[list[BuildRequest]]:
    def size(*some: BuildRequest) -> int:
        return sum(len(request.program.calls) for request in some)

    groups: list[list[BuildRequest]] = [[] for _ in range(min(most, len(requests)))]
    for request in sorted(requests, key=size, reverse=True):
        min(groups, key=lambda group: size(*group)).append(request)
    return groups


def _run_compiler(groups: list[list[BuildRequest]], report: Callable[[str], None]) -> None:
    scratch = groups[0][0].library.parent
    listing, log = scratch / "requests.pickle", scratch / "log"
    write_pickle(listing, groups)
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.engine.cpu.build", listing],
            env=build_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            process_group=0,
        )
    parts = sum(len(requests) + 1 for requests in groups)  # each step, and each library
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
