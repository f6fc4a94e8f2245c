"""Angle arithmetic for the tasks with joints that turn all the way round."""

import math

from torch import Tensor


def wrapped(angle: Tensor) -> Tensor:
    """The same direction, within [-pi, pi]."""
    return angle - math.tau * (angle / math.tau).round()
