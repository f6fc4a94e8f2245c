"""The handle through which algorithms call a step, whatever runs it."""

import contextlib
from collections.abc import Callable

import torch

from rlrun.engine.precision import CoarseProducts, Precision, allowing_tf32

Runner = Callable[[int], None]  # runs a step that many times


class Step:
    """`run(times)` calls each of `lanes` that often, until an engine sets it to something faster.

    Most steps have one lane. Several do the same thing to different tensors, and none writes what
    another reads, so compiled code gives each a thread.
    """

    def __init__(self, *lanes: Callable[[], object], uses_autograd: bool = False) -> None:
        self.lanes = lanes
        self.precision: Precision = "float32"
        self.run: Runner = self.run_eagerly
        self._uses_autograd = uses_autograd

    def run_eagerly(self, times: int = 1) -> None:
        # Inference mode skips bookkeeping that is a good part of a small operator's cost. It also
        # leaves operators such as `matmul` whole, so their products could not be found.
        is_plain = self.precision == "float32" and not self._uses_autograd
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
