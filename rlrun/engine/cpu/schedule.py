"""A compiled step as plain data: its calls in order, and the fixed buffers that they work on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from rlrun.engine.recording import Call


@dataclass(frozen=True)
class View:
    """A tensor within a buffer. The first buffers are the step's own tensors, in their order."""

    buffer: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    # torch puts these two off until the values are read.
    is_conjugated: bool
    is_negated: bool


class NativeCall(NamedTuple):
    code: str  # a C++ statement, with `{}` for the address of each argument
    arguments: tuple[View, ...]


TorchCall = Call[View]  # of an operator that the compiler has no code for, such as a convolution


@dataclass
class Schedule:
    name: str
    # The buffers after the step's own: a size in bytes for scratch, or the bytes of a constant.
    buffers: list[int | bytes] = field(default_factory=list)
    # Each run of native calls is one function of the library.
    stages: list[list[NativeCall] | TorchCall] = field(default_factory=list)

    def function_name(self, stage: int) -> str:
        return f"{self.name}_stage_{stage}"

    def add(self, call: NativeCall | TorchCall) -> None:
        if isinstance(call, Call):
            self.stages.append(call)
        elif self.stages and isinstance(self.stages[-1], list):
            self.stages[-1].append(call)
        else:
            self.stages.append([call])
