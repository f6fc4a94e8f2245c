"""The `randomize` section: ranges of physical parameters, for all parts or under a part's name."""

from collections.abc import Mapping
from typing import Any

from rlrun.config.keys import flatten, spell
from rlrun.config.span import Span
from rlrun.errors import UsageError

_AMOUNTS = ("com", "push")  # in metres and m/s, where the others are factors


def ranges_by_key(section: Mapping[str, Any]) -> dict[str, Any]:
    """With keys such as `mass` and `trunk.mass`. A null takes one out."""
    return {key: value for key, value in flatten(section).items() if value is not None}


def check_ranges(section: Mapping[str, Any]) -> None:
    for key, value in ranges_by_key(section).items():
        is_amount = key.rpartition(".")[2] in _AMOUNTS
        try:
            span = Span.parse(value)
            is_valid = not span.is_time and (span.low > 0 or is_amount)
        except ValueError:
            is_valid = False
        if not is_valid:
            wanted = (
                "a number >= 0 or a range of them, such as 0..0.05"
                if is_amount
                else "a factor > 0 or a range of them, such as 1.1 or 0.8..1.2"
            )
            raise UsageError(f"randomize.{key}={spell(value)} must be {wanted}.")
