"""Proximal policy optimization (Schulman et al. 2017)."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.algos.ppo.advantages import gae
    from rlrun.algos.ppo.algorithm import PPO

__all__ = ["PPO", "gae"]

__getattr__ = lazy_exports(
    {"PPO": "rlrun.algos.ppo.algorithm", "gae": "rlrun.algos.ppo.advantages"}
)
