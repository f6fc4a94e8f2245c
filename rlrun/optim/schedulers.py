"""Learning rates as functions of the step. None of them holds state."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class ConstantLrScheduler:
    learning_rate: float

    def get_lr(self, step: float) -> float:
        return self.learning_rate


@dataclass(frozen=True)
class _WarmupAndDecay(ABC):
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
        if step < self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        progress = min(1.0, (step - self.warmup_steps) / (self.lr_decay_steps - self.warmup_steps))
        floor = self.learning_rate * self.min_lr_ratio
        return floor + (self.learning_rate - floor) * self._remaining(progress)

    @abstractmethod
    def _remaining(self, progress: float) -> float:
        """The shape of the decay, from 1 at progress 0 to 0 at progress 1."""


class CosineLrScheduler(_WarmupAndDecay):
    """Rises in a line from 0, then follows half a cosine down to peak * min_lr_ratio."""

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class LinearLrScheduler(_WarmupAndDecay):
    """Rises in a line from 0, then falls in a line to peak * min_lr_ratio."""

    def _remaining(self, progress: float) -> float:
        return 1 - progress
