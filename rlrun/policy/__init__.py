"""The controller: normalizer, history, network and action scaling."""

from rlrun.policy.controller import Controller
from rlrun.policy.policy import Memory, Policy

__all__ = ["Controller", "Memory", "Policy"]
