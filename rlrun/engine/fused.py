"""The fused backend: steps through torch's own interface to Inductor, for any device."""

import functools
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from rlrun.engine import cache
from rlrun.engine.checking import Recorded
from rlrun.engine.inductor import CPU_OPTIONS, build_environment, gpu_options, without_known_faults
from rlrun.engine.precision import allowing_tf32
from rlrun.engine.replay import as_graph
from rlrun.engine.rewrites import cpu_rewrites, gpu_rewrites
from rlrun.engine.step import repeating

Call = Callable[[], object]

_MOST_COMPILE_THREADS = 8
_PROVEN = "proven"  # marks an entry whose code has matched the eager steps


def fuse_steps(
    steps: Sequence[Recorded],
    device: torch.device,
    threads: int,
    cores: int,
    report: Callable[[str], None],
) -> tuple[list[Call], Path, bool]:
    """A call for each step, the cache entry that holds them all, and whether it did before."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else threads
    entry = cache.use_entry("fused", hardware, [step.lanes[0].program for step in steps])
    calls = []
    with cache.building([entry]), mock.patch.dict(os.environ, build_environment(entry), clear=True):
        is_cached = (entry / _PROVEN).exists()
        (entry / _PROVEN).unlink(missing_ok=True)  # so that a damaged entry is built anew next time
        if not is_cached:
            for leftover in filter(Path.is_dir, entry.iterdir()):
                shutil.rmtree(leftover)
        for number, step in enumerate(steps, start=1):
            doing = "Loading fused" if is_cached else "Compiling, which is needed only once:"
            report(f"{doing} step {number} of {len(steps)}")
            calls.append(_fuse(step, device, threads, cores))
            step.require_agreement(repeating(calls[-1]))
        (entry / _PROVEN).touch()
    return calls, entry, is_cached


def _fuse(step: Recorded, device: torch.device, threads: int, cores: int) -> Call:
    import torch._inductor  # only now, since it reads its settings when it is first imported

    program, tensors, *_ = step.lanes[0]
    options: dict[str, Any] = {"compile_threads": min(cores, _MOST_COMPILE_THREADS)}
    if device.type == "cpu":
        options, rewrites = options | CPU_OPTIONS | {"cpp.threads": threads}, cpu_rewrites(threads)
    else:
        options, rewrites = options | gpu_options(program), gpu_rewrites()
    switches = functools.partial(allowing_tf32, step.step.precision != "float32")
    with torch.no_grad(), switches(), without_known_faults(), warnings.catch_warnings():
        # Without a CUDA toolkit, Triton's own maths library is used. It is close enough.
        warnings.filterwarnings("ignore", ".*Triton's bundled libdevice")
        compiled = torch._inductor.standalone_compile(
            as_graph(program, tensors, rewrites),
            list(tensors),
            dynamic_shapes="from_example_inputs",
            options={"config_patches": options},
        )

    def call() -> None:
        with switches():
            for lane in step.lanes:
                compiled(*lane.tensors)

    return call
