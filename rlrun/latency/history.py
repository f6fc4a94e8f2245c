"""How much history a policy needs to make up for a latency."""

import math

from rlrun.config.latency import LatencyConfig, LinkConfig
from rlrun.core.observations import ObservationLayout
from rlrun.latency.actions import KEY
from rlrun.latency.link import link_steps
from rlrun.latency.sensors import sensors_of
from rlrun.sim.contract import Spec

_FRAMES_TO_TELL_THE_LAG = 2


def needed_history(config: LatencyConfig, spec: Spec) -> tuple[int, int]:
    """The numbers of earlier observations and of earlier actions.

    A late observation and the actions that have not yet shown in it determine the present state.
    Where the lag is not known, a few observations in a row let the policy work out which it is.
    """
    steps, varies = _loop_delay(config, spec)
    frames = _FRAMES_TO_TELL_THE_LAG if varies else 0
    return frames, steps + frames


def longest_lag(config: LatencyConfig, spec: Spec) -> int:
    """The most steps from a measurement to the actuator's response to it."""
    return _loop_delay(config, spec)[0]


def _loop_delay(config: LatencyConfig, spec: Spec) -> tuple[int, bool]:
    sensors = sensors_of(config, ObservationLayout(spec.observations))
    sensing = [_reach(sensor.key, sensor.link, spec.dt) for sensor in sensors]
    action_reach, action_varies = _reach(KEY, config.action, spec.dt)
    varies = action_varies or any(varies for _, varies in sensing)
    return max(reach for reach, _ in sensing) + action_reach, varies


def _reach(key: str, config: LinkConfig, dt: float | None) -> tuple[int, bool]:
    """How old a value can be when it arrives, and whether that varies."""
    lag, period = link_steps(key, config, dt)
    varies = lag.low != lag.high or period > 1 or config.drop_prob > 0
    return lag.depth + math.ceil(period) - 1, varies
