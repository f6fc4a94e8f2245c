"""Augmented random search (Mania, Guy and Recht 2018), with the extras of notwa's version."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.algos.ars.algorithm import ARS
    from rlrun.algos.ars.search import Ars

__all__ = ["ARS", "Ars"]

__getattr__ = lazy_exports({"ARS": "rlrun.algos.ars.algorithm", "Ars": "rlrun.algos.ars.search"})
