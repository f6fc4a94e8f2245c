"""Sensor and actuator latency: inside rlrun's environments, and as tools for use elsewhere."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports
from rlrun.latency.buffer import DelayBuffer

if TYPE_CHECKING:
    from rlrun.latency.gym_wrappers import DelayAction, DelayObservation

__all__ = ["DelayAction", "DelayBuffer", "DelayObservation"]

__getattr__ = lazy_exports(
    dict.fromkeys(("DelayAction", "DelayObservation"), "rlrun.latency.gym_wrappers")
)
