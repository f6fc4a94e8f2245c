"""The handle through which algorithms call a step, whatever runs it."""

from collections.abc import Callable

import torch

Runner = Callable[[int], None]  # runs a step that many times


class Step:
    """`run(times)` calls each of `lanes` that often, until an engine sets it to something faster.

    Most steps have one lane. Several do the same thing to different tensors, and none writes what
    another reads, so compiled code gives each a thread.
    """

    def __init__(self, *lanes: Callable[[], None], uses_autograd: bool = False) -> None:
        self.lanes = lanes
        eager = repeating(self.function)
        # Inference mode skips bookkeeping that is a good part of a small operator's cost.
        self.run: Runner = eager if uses_autograd else torch.inference_mode()(eager)

    def function(self) -> None:
        for lane in self.lanes:
            lane()


def repeating(function: Callable[[], object]) -> Runner:
    def run(times: int) -> None:
        for _ in range(times):
            function()

    return run
