"""Learning rates as functions of the step. None of them holds state."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor


def warmup_and_decay(
    step: Tensor, peak: Tensor, warmup: Tensor, end: Tensor, min_ratio: Tensor, is_cosine: Tensor
) -> Tensor:
    """The rate at each step: up in a line until `warmup`, then down until `end`."""
    progress = ((step - warmup) / (end - warmup)).clamp(max=1)
    remaining = torch.where(is_cosine != 0, (1 + (math.pi * progress).cos()) / 2, 1 - progress)
    floor = peak * min_ratio
    return torch.where(step < warmup, peak * step / warmup, floor + (peak - floor) * remaining)


@dataclass(frozen=True)
class ConstantLrScheduler:
    learning_rate: float

    def get_lr(self, step: float) -> float:
        return self.learning_rate


@dataclass(frozen=True)
class _WarmupAndDecay:
    _is_cosine: ClassVar[bool]

    learning_rate: float
    warmup_steps: float
    lr_decay_steps: float
    min_lr_ratio: float = 0.1

    def __post_init__(self) -> None:
        if self.warmup_steps < 0:
            raise ValueError(f"warmup_steps must be >= 0, got {self.warmup_steps}")
        if self.lr_decay_steps <= self.warmup_steps:
            raise ValueError(
                f"lr_decay_steps ({self.lr_decay_steps}) must be greater than "
                f"warmup_steps ({self.warmup_steps})"
            )

    def get_lr(self, step: float) -> float:
        shape = (self.warmup_steps, self.lr_decay_steps, self.min_lr_ratio, self._is_cosine)
        values = torch.tensor([step, self.learning_rate, *shape], dtype=torch.float64, device="cpu")
        return float(warmup_and_decay(*values))


class CosineLrScheduler(_WarmupAndDecay):
    """Rises in a line from 0, then follows half a cosine down to peak * min_lr_ratio."""

    _is_cosine = True


class LinearLrScheduler(_WarmupAndDecay):
    """Rises in a line from 0, then falls in a line to peak * min_lr_ratio."""

    _is_cosine = False
