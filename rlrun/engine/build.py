"""Turns recorded programs into libraries and their schedules. Runs as a process of its own."""

import functools
import gc
import importlib
import multiprocessing
import operator
import os
import pickle
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._inductor import config
from torch._inductor.codecache import CppCodeCache
from torch._inductor.codegen.common import init_backend_registration
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.cache import schedule_of
from rlrun.engine.driver import library_source
from rlrun.engine.lowering import Lowered, lower
from rlrun.engine.orders import PART_DONE, Order
from rlrun.engine.pickling import write_pickle
from rlrun.engine.recording import Program, Slot
from rlrun.engine.rewrites import Rewrites

_OPTIONS: dict[str, Any] = {
    "cpp.enable_floating_point_contract_flag": "fast",
    # Waking a second thread costs more than a loop this short.
    "cpp.min_chunk_size": 2048,
    # On a few values, such as one env's observation, a masked vector is slower than a loop.
    "cpp.enable_loop_tail_vec": False,
    # It would merge each bias into its product, which first copies the bias over the output.
    "pattern_matcher": False,
    # These only cost build time: a probe of the CPU, patterns of attention, a cache, idle workers.
    "cpp.vec_isa_ok": True,
    "use_joint_graph_passes": False,
    "fx_graph_cache": False,
    "compile_threads": 1,
}


def replay(program: Program, rewrites: Rewrites, *tensors: Tensor) -> tuple[()]:
    values: dict[Slot | None, Tensor] = {
        described.slot: tensor for described, tensor in zip(program.inputs, tensors, strict=True)
    }
    for call in program.calls:
        function = rewrites.get(operator.attrgetter(call.operator)(torch.ops))
        args, kwargs = tree_map_only(Slot, values.__getitem__, (call.args, call.kwargs))
        values.update(zip(call.results, tree_leaves(function(*args, **kwargs)), strict=True))
    return ()


def _lower(program: Program, threads: int, name: str) -> Lowered:
    torch.set_num_threads(threads)
    inputs = [
        torch.empty_strided(shape, strides, dtype=dtype)
        for _, shape, strides, dtype in program.inputs
    ]
    run = functools.partial(replay, program, Rewrites(threads))
    with torch.no_grad(), config.patch({"cpp.threads": threads}):
        graph = make_fx(lambda *tensors: run(*tensors), tracing_mode="fake")(*inputs)
        return lower(graph, inputs, name)


def _build(orders: list[Order]) -> None:
    """These steps share a library, since parsing its header takes longer than their own code."""
    with config.patch(_OPTIONS):
        steps = []
        for order in orders:
            steps.append(_lower(order.program, order.threads, order.name))
            print(PART_DONE, end="", flush=True)
        library = CppCodeCache.load(library_source(steps))
        print(PART_DONE, end="", flush=True)
    for order, lowered in zip(orders, steps, strict=True):
        shutil.copyfile(library._name, order.library)
        write_pickle(schedule_of(order.library), lowered.schedule)


def main() -> None:
    """Builds each group of orders in a fork, so that the compiler is imported only once."""
    gc.disable()
    groups: list[list[Order]] = pickle.loads(Path(sys.argv[1]).read_bytes())
    importlib.import_module("torch._inductor.compile_fx")
    init_backend_registration()
    fork = multiprocessing.get_context("fork")
    builds = [fork.Process(target=_build, args=[orders]) for orders in groups]
    for process in builds:
        process.start()
    for process in builds:
        process.join()
    # Taking the compiler apart again would take another second.
    os._exit(any(process.exitcode for process in builds))


if __name__ == "__main__":
    main()
