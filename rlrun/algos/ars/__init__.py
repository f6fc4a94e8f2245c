"""Augmented random search (Mania, Guy and Recht 2018), with the extras of notwa's version."""

from rlrun.algos.ars.search import Ars
from rlrun.algos.ars.trainer import ArsTrainer

__all__ = ["Ars", "ArsTrainer"]
