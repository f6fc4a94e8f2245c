"""Turns recorded programs into libraries and their schedules. Runs as a process of its own."""

import gc
import importlib
import multiprocessing
import os
import pickle
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.codecache import CppCodeCache
from torch._inductor.codegen.common import init_backend_registration

from rlrun.engine.cache import schedule_of
from rlrun.engine.cpu.builder import PART_DONE, BuildRequest
from rlrun.engine.cpu.driver import library_source
from rlrun.engine.cpu.lowering import Lowered, lower
from rlrun.engine.cpu.pickling import write_pickle
from rlrun.engine.inductor import CPU_OPTIONS, without_known_faults
from rlrun.engine.recording import Program
from rlrun.engine.replay import as_graph
from rlrun.engine.rewrites import cpu_rewrites

_OPTIONS: dict[str, Any] = CPU_OPTIONS | {
    # These only cost build time: a cache that is thrown away, and idle workers.
    "fx_graph_cache": False,
    "compile_threads": 1,
}


def _lower(program: Program, threads: int, name: str) -> Lowered:
    torch.set_num_threads(threads)
    inputs = [
        torch.empty_strided(shape, strides, dtype=dtype)
        for _, shape, strides, dtype in program.inputs
    ]
    with torch.no_grad(), config.patch({"cpp.threads": threads}):
        return lower(as_graph(program, inputs, cpu_rewrites(threads)), inputs, name)


def _build(requests: list[BuildRequest]) -> None:
    """These steps share a library, since parsing its header takes longer than their own code."""
    with config.patch(_OPTIONS), without_known_faults():
        steps = []
        for request in requests:
            steps.append(_lower(request.program, request.threads, request.name))
            print(PART_DONE, end="", flush=True)
        library = CppCodeCache.load(library_source(steps))
        print(PART_DONE, end="", flush=True)
    for request, lowered in zip(requests, steps, strict=True):
        shutil.copyfile(library._name, request.library)
        write_pickle(schedule_of(request.library), lowered.schedule)


def main() -> None:
    """Builds each group of steps in a fork, so that the compiler is imported only once."""
    gc.disable()
    groups: list[list[BuildRequest]] = pickle.loads(Path(sys.argv[1]).read_bytes())
    importlib.import_module("torch._inductor.compile_fx")
    init_backend_registration()
    fork = multiprocessing.get_context("fork")
    builds = [fork.Process(target=_build, args=[requests]) for requests in groups]
    for process in builds:
        process.start()
    for process in builds:
        process.join()
    # Taking the compiler apart again would take another second.
    os._exit(any(process.exitcode for process in builds))


if __name__ == "__main__":
    main()
