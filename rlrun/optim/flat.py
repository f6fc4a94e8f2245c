"""The trainer's optimizer, which holds all of a model's weights in one flat tensor."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.config.optim import LambConfig, OptimConfig, SgdConfig
from rlrun.core.tensors import Buffers
from rlrun.optim.rules import AdamState, adam_direction, descend


class FlatOptimizer(nn.Module):
    """AdamW, LAMB or SGD as part of a step: a few operators however many tensors there are.

    AdamW and LAMB decay, and LAMB adapts, only tensors of two or more dimensions. The settings
    are held as tensors, so runs that differ in them share their compiled code.
    """

    def __init__(self, config: OptimConfig, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__()
        tensors = [(math.prod(shape), len(shape) >= 2) for shape in shapes]
        self._adapted = tensors if isinstance(config, LambConfig) else []
        self._plain = isinstance(config, SgdConfig)
        self._decay = config.weight_decay * torch.cat(
            [torch.full((size,), float(is_matrix or self._plain)) for size, is_matrix in tensors]
        )
        if not isinstance(config, SgdConfig):
            self._settings = torch.tensor([*config.betas, config.eps])
            self.moments = Buffers(AdamState.zeros(self._decay)._asdict())

    def step(
        self, weights: Tensor, gradient: Tensor, lr: float | Tensor, enabled: Tensor | None = None
    ) -> None:
        """Move `weights` in place, unless the boolean `enabled` is false."""
        direction, writes = gradient, []
        if not self._plain:
            before = AdamState(**self.moments.tensors)
            direction, after = adam_direction(gradient, before, *self._settings.unbind())
            writes += list(zip(before, after, strict=True))
        writes.append((weights, descend(weights, direction, lr, self._decay, self._adapted)))
        for old, new in writes:
            old.copy_(new if enabled is None else torch.where(enabled, new, old))
