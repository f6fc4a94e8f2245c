"""A robot's left-right symmetry, as plain data."""

from typing import NamedTuple


class Reflection(NamedTuple):
    """Column i of the mirror image is `signs[i] * x[sources[i]] + offsets[i]`."""

    sources: tuple[int, ...]
    signs: tuple[float, ...]
    offsets: tuple[float, ...]


class Mirror(NamedTuple):
    observation: Reflection  # of its vector
    action: Reflection  # of its values where -1 to 1 is the range
