"""The handle through which algorithms call a step, whatever runs it."""

from collections.abc import Callable

import torch


class Step:
    """Calls `function` until an engine sets `run` to a faster equivalent."""

    def __init__(self, function: Callable[[], None], uses_autograd: bool = False) -> None:
        self.function = function
        # Inference mode skips bookkeeping that is a good part of a small operator's cost.
        eager = function if uses_autograd else torch.inference_mode()(function)
        self.run: Callable[[], object] = eager

    def repeat(self, times: int) -> None:
        run = self.run
        for _ in range(times):
            run()
