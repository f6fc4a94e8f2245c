"""Binds a built library and its schedule to a step's tensors."""

import ctypes
import functools
import operator
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.cpu.schedule import NativeCall, Schedule, TorchCall, View
from rlrun.engine.step import Runner, repeating

# Python handles no signal during a native call, so long runs of repeats are cut into slices.
_SLICE_SECONDS = 0.05


def bind(library: Path, schedule: Schedule, lanes: Sequence[Sequence[Tensor]]) -> Runner:
    """`lanes` has the tensors of each lane."""
    buffers = [[*tensors, *map(_allocate, schedule.buffers)] for tensors in lanes]
    functions = ctypes.CDLL(str(library))
    stages = [
        _NativeStage(functions, schedule.function_name(number), stage, buffers)
        if isinstance(stage, list)
        else _torch_stage(stage, buffers)
        for number, stage in enumerate(schedule.stages)
    ]
    if len(stages) == 1:
        return stages[0]  # the usual case, in which the repeats are native too
    return repeating(lambda: [stage(1) for stage in stages])


class _NativeStage:
    def __init__(
        self, functions: ctypes.CDLL, name: str, calls: list[NativeCall], lanes: list[list[Tensor]]
    ) -> None:
        views = [view for call in calls for view in call.arguments]
        arguments = [_array_of(_address(view, buffers) for view in views) for buffers in lanes]
        self._kept = (lanes, arguments)  # the addresses are good for as long as these live
        run = functions["side_by_side"]
        run.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_int64)
        run.restype = ctypes.c_char_p
        stage, by_lane = functions[name], _array_of(map(ctypes.addressof, arguments))
        self._run = functools.partial(run, stage, by_lane, len(lanes))
        self._slice = 1

    def __call__(self, times: int) -> None:
        while times:
            count, started = min(times, self._slice), time.perf_counter()
            if failure := self._run(count):
                raise RuntimeError(failure.decode().partition("\n")[0])
            self._slice = 1 + int(count * _SLICE_SECONDS / (time.perf_counter() - started + 1e-9))
            times -= count


def _torch_stage(call: TorchCall, lanes: list[list[Tensor]]) -> Runner:
    function = operator.attrgetter(call.operator)(torch.ops)
    bound = [
        tree_map_only(
            View,
            functools.partial(_tensor, buffers=buffers),
            (call.args, call.kwargs, call.results),
        )
        for buffers in lanes
    ]

    def run() -> None:
        for args, kwargs, results in bound:
            made = tree_leaves(function(*args, **kwargs))
            for place, value in zip(results, made, strict=False):  # none, if it writes in place
                if place is not None:
                    place.copy_(value)

    return repeating(run)


def _array_of(addresses: Iterable[int]) -> ctypes.Array[ctypes.c_void_p]:
    listed = list(addresses)
    return (ctypes.c_void_p * len(listed))(*listed)


def _allocate(buffer: int | bytes) -> Tensor:
    if isinstance(buffer, int):
        return torch.empty(buffer, dtype=torch.uint8)
    return torch.tensor(list(buffer), dtype=torch.uint8)


def _address(view: View, buffers: list[Tensor]) -> int:
    return buffers[view.buffer].data_ptr() + view.offset * view.dtype.itemsize


def _tensor(view: View, buffers: list[Tensor]) -> Tensor:
    base = buffers[view.buffer]
    offset = base.storage_offset() * base.itemsize // view.dtype.itemsize + view.offset
    empty = torch.empty(0, dtype=view.dtype)
    tensor = empty.set_(base.untyped_storage(), offset, view.shape, view.strides)
    tensor = tensor.conj() if view.is_conjugated else tensor
    return torch._neg_view(tensor) if view.is_negated else tensor
