"""Gradient descent on minibatches, for any loss."""

from rlrun.algos.learner.learner import Learner
from rlrun.algos.learner.minibatch import Minibatch
from rlrun.algos.learner.model import Model

__all__ = ["Learner", "Minibatch", "Model"]
