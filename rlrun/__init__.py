"""Fast, resumable PPO and ARS training for controllers that face real latency."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.api import load_policy, train
    from rlrun.training.callbacks import Callback

__all__ = ["Callback", "load_policy", "train"]

# `rlrun --help` and the worker processes import this package, and need no torch.
__getattr__ = lazy_exports(
    {"Callback": "rlrun.training.callbacks", "load_policy": "rlrun.api", "train": "rlrun.api"}
)
