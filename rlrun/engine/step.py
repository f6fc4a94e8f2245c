"""The handle through which algorithms call a step, whatever runs it."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import torch

from rlrun.engine.precision import CoarseProducts, Precision, allowing_tf32

Runner = Callable[[int], None]  # runs a step that many times


class Sample(NamedTuple):
    """A small share of a step's rows, to learn the cost of the whole from."""

    call: Callable[[], object]
    share: float
    separable_rows: Callable[[], int]  # all of the step's, if lanes can share them out, and else 0


class Step:
    """`run(times)` calls each of `lanes` that often, until an engine sets it to something faster.

    Most steps have one lane. Several do the same thing to different tensors, and none writes what
    another reads, so compiled code gives each a thread. With several ranks, a step is compiled only
    if it `is_local`, which means that it exchanges nothing with them.
    """

    def __init__(
        self,
        *lanes: Callable[[], object],
        uses_autograd: bool = False,
        is_local: bool = False,
        sample: Sample | None = None,
    ) -> None:
        self.lanes, self.uses_autograd = lanes, uses_autograd
        self.is_local, self.sample = is_local, sample
        self.precision: Precision = "float32"
        self.run: Runner = self.run_eagerly

    def __call__(self) -> None:
        self.run(1)

    def run_eagerly(self, times: int = 1) -> None:
        # Inference mode skips bookkeeping that is a good part of a small operator's cost. It also
        # leaves operators such as `matmul` whole, so their products could not be found.
        is_plain = self.precision == "float32" and not self.uses_autograd
        with torch.inference_mode() if is_plain else contextlib.nullcontext():
            for _ in range(times):
                for lane in self.lanes:
                    self.call(lane)

    def call(self, lane: Callable[[], object]) -> None:
        if self.precision == "float32":
            lane()
        else:
            with allowing_tf32(True), CoarseProducts(self.precision):
                lane()


def repeating(function: Callable[[], object]) -> Runner:
    def run(times: int) -> None:
        for _ in range(times):
            function()

    return run
