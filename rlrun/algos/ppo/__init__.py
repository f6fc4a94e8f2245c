"""Proximal policy optimization (Schulman et al. 2017)."""

from rlrun.algos.ppo.advantages import gae
from rlrun.algos.ppo.trainer import PpoTrainer

__all__ = ["PpoTrainer", "gae"]
