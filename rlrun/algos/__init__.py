"""The algorithms, each in a folder of its own, and the parts that one is built from."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.algos.base import Algorithm
    from rlrun.algos.learner import Learner, Minibatch, Model
    from rlrun.algos.population import Population
    from rlrun.algos.rollouts import Decision, Rollouts
    from rlrun.algos.setup import Setup
    from rlrun.config.algo import AlgoConfig
    from rlrun.config.section import setting
    from rlrun.engine import Step

__all__ = [
    "AlgoConfig",
    "Algorithm",
    "Decision",
    "Learner",
    "Minibatch",
    "Model",
    "Population",
    "Rollouts",
    "Setup",
    "Step",
    "setting",
]

# Reading a config imports each algorithm's settings from here, and needs no torch.
__getattr__ = lazy_exports(
    {
        "AlgoConfig": "rlrun.config.algo",
        "Algorithm": "rlrun.algos.base",
        "Decision": "rlrun.algos.rollouts",
        "Learner": "rlrun.algos.learner",
        "Minibatch": "rlrun.algos.learner",
        "Model": "rlrun.algos.learner",
        "Population": "rlrun.algos.population",
        "Rollouts": "rlrun.algos.rollouts",
        "Setup": "rlrun.algos.setup",
        "Step": "rlrun.engine",
        "setting": "rlrun.config.section",
    }
)
