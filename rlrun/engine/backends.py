"""Gives steps one of their fast forms."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import torch

from rlrun.engine.agreement import undoing
from rlrun.engine.checking import Built, FastSteps, Recorded
from rlrun.engine.cpu.backend import native_steps
from rlrun.engine.cuda import Capturer, GraphRunner, is_out_of_gpu_memory
from rlrun.engine.failures import CompileError
from rlrun.engine.fused import Call, fuse_steps
from rlrun.engine.precision import allowing_tf32
from rlrun.engine.recording import record, record_another_lane
from rlrun.engine.replay import Replay
from rlrun.engine.step import Runner, Step, repeating
from rlrun.errors import describe

Backend = Literal["native", "fused", "graph"]

# For each type of device, the fastest first. Below the last is eager code.
BACKENDS: dict[str, tuple[Backend, ...]] = {"cpu": ("native", "fused"), "cuda": ("fused", "graph")}


def compile_steps(
    steps: Sequence[Step],
    threads: int,
    cores: int,
    report: Callable[[str], None],
    backend: Backend = "native",
) -> FastSteps:
    """Make each step run by `backend`. Any building, on up to `cores`, is told to `report`."""
    recorded = list(map(_record_lanes, steps))
    try:
        return FastSteps(recorded, _build(recorded, backend, threads, cores, report))
    except CompileError:
        raise
    except OSError as error:
        raise CompileError(f"{error}; RLRUN_CACHE_DIR moves the cache") from error
    except Exception as error:  # the compiler and the driver raise errors of many types
        if is_out_of_gpu_memory(error):
            raise
        raise CompileError(describe(error).strip().partition("\n")[0]) from error


def _record_lanes(step: Step) -> Recorded:
    first_lane, *others = (functools.partial(step.call, lane) for lane in step.lanes)
    first = record(first_lane)
    return Recorded(step, [first, *(record_another_lane(lane, first) for lane in others)])


def _build(
    steps: list[Recorded], backend: Backend, threads: int, cores: int, report: Callable[[str], None]
) -> list[Built]:
    if backend == "native":
        return native_steps(steps, threads, cores, report)
    tensors = [tensor for step in steps for tensor in step.lanes[0].tensors]
    device = next((each.device for each in tensors if not each.is_cpu), torch.device("cpu"))
    if backend == "fused":
        calls, entry, was_cached = fuse_steps(steps, device, threads, cores, report)
    else:
        calls, entry, was_cached = list(map(_replayed, steps)), None, False
    capturer = Capturer() if device.type == "cuda" else None
    return [
        Built(_captured(capturer, step, call) if capturer else repeating(call), entry, was_cached)
        for step, call in zip(steps, calls, strict=True)
    ]


def _replayed(step: Recorded) -> Call:
    """A replay of the record. The step itself may call `torch.tensor`, which no graph can hold."""
    replay = Replay(step.lanes[0].program)

    def call() -> None:
        with allowing_tf32(step.step.precision != "float32"):
            for lane in step.lanes:
                replay(lane.tensors)

    return call


def _captured(capturer: Capturer, step: Recorded, call: Call) -> Runner:
    with undoing([tensor for lane in step.lanes for tensor in lane.written]):
        capturer.warm_up(call)
    return GraphRunner(functools.partial(capturer.capture, call))
