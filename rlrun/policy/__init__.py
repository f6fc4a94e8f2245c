"""The controller: normalizer, history, network and action scaling."""

from rlrun.policy.controller import Controller
from rlrun.policy.distributions import Distribution
from rlrun.policy.policy import Memory, Policy
from rlrun.policy.weights import Weight

__all__ = ["Controller", "Distribution", "Memory", "Policy", "Weight"]
