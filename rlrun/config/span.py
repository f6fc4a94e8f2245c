"""Values and ranges as users type them: `2`, `1..4`, `40ms`, `20..60ms`, `0.8..1.2`."""

import math
import re
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from rlrun.errors import UsageError

MAX_LAG_STEPS = 1000

_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_PART = r"\s*(\d+(?:\.\d+)?(?:e-?\d+)?|\.\d+)\s*(s|ms|us)?\s*"
_SPAN = re.compile(rf"{_PART}(?:\.\.{_PART})?")


class Span(NamedTuple):
    low: float
    high: float
    is_time: bool = False

    @classmethod
    def parse(cls, value: object) -> "Span":
        match = _SPAN.fullmatch(str(value))
        # With three dots, 0...60ms would be read as 0 to 0.6 ms.
        if match is None or "..." in match[0]:
            raise ValueError("must be a number >= 0 or a range, such as 2, 1..4, 40ms or 20..60ms")
        low, low_unit, high, high_unit = match.groups()
        if high is None:
            high, high_unit = low, low_unit
        if low_unit and not high_unit:
            raise ValueError("needs its unit at the end, as in 20..60ms")
        span = cls(
            float(low) * _SECONDS_PER_UNIT.get(low_unit or high_unit, 1.0),
            float(high) * _SECONDS_PER_UNIT.get(high_unit, 1.0),
            is_time=high_unit is not None,
        )
        if span.low > span.high:
            raise ValueError("must have its smaller end first")
        return span


class Steps(NamedTuple):
    """A duration in control steps. A `whole` range holds only whole numbers."""

    low: float
    high: float
    whole: bool

    @property
    def depth(self) -> int:
        return math.ceil(self.high)


def in_steps(key: str, value: object, dt: float | None) -> Steps:
    """The duration at config `key`, for a control period of `dt` seconds."""
    low, high, is_time = Span.parse(value)
    if is_time:
        if dt is None:
            raise UsageError(
                f"{key}={value} is a time, but this environment's control period is unknown. "
                "Give it in seconds, as in env.dt=0.02, or count in steps."
            )
        # Rounding keeps 60 ms at 20 ms a step from coming out as 3.0000000000000004.
        low, high = round(low / dt, 9), round(high / dt, 9)
    if high > MAX_LAG_STEPS:
        raise UsageError(f"{key}={value} is {high:g} steps, and the limit is {MAX_LAG_STEPS}.")
    return Steps(low, high, whole=high.is_integer() and (low == high or not is_time))


def _check_duration(value: Any) -> Any:
    low, high, is_time = Span.parse(value)
    if not is_time and low != high and not (low.is_integer() and high.is_integer()):
        raise ValueError("is a range of steps, which must be whole; a range of time need not be")
    return value


def _check_period(value: Any) -> Any:
    low, high, _ = Span.parse(value)
    if low != high:
        raise ValueError("must be one duration, such as 3 or 50ms")
    return value


Duration = Annotated[int | float | str, BeforeValidator(_check_duration)]
Period = Annotated[int | float | str, BeforeValidator(_check_period)]
