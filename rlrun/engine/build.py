"""Turns a recorded program into a shared library. Runs as a process of its own."""

import functools
import operator
import pickle
import sys
from pathlib import Path
from typing import Any

import torch
import torch._inductor
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.recording import Program, Slot
from rlrun.engine.rewrites import Rewrites

_OPTIONS: dict[str, Any] = {
    "cpp.enable_floating_point_contract_flag": "fast",
    # Waking a second thread costs more than a loop this short.
    "cpp.min_chunk_size": 2048,
    # These only cost build time: a probe of the CPU, headers used once, debug tables.
    "cpp.vec_isa_ok": True,
    "aot_inductor.precompile_headers": False,
    "aot_inductor.enable_line_tables": False,
    # A small step's time goes into making tensors for its intermediate results.
    "aot_inductor.allow_stack_allocation": True,
    # It would merge each bias into its product, which first copies the bias over the output.
    "pattern_matcher": False,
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


def build(program: Program, threads: int, library: Path) -> None:
    torch.set_num_threads(threads)
    examples = tuple(
        torch.empty_strided(shape, strides, dtype=dtype)
        for _, shape, strides, dtype in program.inputs
    )
    run = functools.partial(replay, program, Rewrites(threads))
    options = {key: value for key, value in _OPTIONS.items() if _is_option(key)}
    options |= {"cpp.threads": threads, "aot_inductor.output_path": str(library)}
    with torch.no_grad():
        graph = make_fx(lambda *tensors: run(*tensors), tracing_mode="fake")(*examples)
        torch._inductor.aot_compile(graph, examples, options=options)


def _is_option(key: str) -> bool:
    """Older supported versions of torch lack some of the options."""
    return key in torch._inductor.list_options()


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    recorded, thread_count = pickle.loads((scratch / "program.pickle").read_bytes())
    build(recorded, thread_count, scratch / "step.so")
