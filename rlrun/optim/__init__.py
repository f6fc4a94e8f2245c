"""Optimizers and learning-rate schedules."""

from rlrun.optim.adamw import create_optimizer
from rlrun.optim.lamb import Lamb
from rlrun.optim.schedulers import ConstantLrScheduler, CosineLrScheduler, LinearLrScheduler

__all__ = [
    "ConstantLrScheduler",
    "CosineLrScheduler",
    "Lamb",
    "LinearLrScheduler",
    "create_optimizer",
]
