"""Settings of an env that are ramped over training, or drawn for each episode."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from rlrun.config.keys import flatten

_NUMBER = r"\s*([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")


class Variation(NamedTuple):
    """Its methods take numbers or tensors."""

    name: str
    first: float
    last: float
    is_whole: bool
    ramp_fraction: float | None  # the share of the run that it is ramped over; None if it is drawn

    @classmethod
    def parse(cls, name: str, text: object, ramp_fraction: float | None) -> "Variation":
        match = _RANGE.fullmatch(str(text))
        if match is None:
            raise ValueError(f"must give {name} two ends, such as 0..2 or -0.5..0.5")
        is_whole = all(end.lstrip("+-").isdigit() for end in match.groups())
        return cls(name, float(match[1]), float(match[2]), is_whole, ramp_fraction)

    @property
    def key(self) -> str:
        return f"env.{'ramp' if self.ramp_fraction else 'draw'}.{self.name}"

    def for_setting(self, present: object) -> "Variation":
        """A setting that is a real number now stays one, however its ends were typed."""
        return self._replace(is_whole=self.is_whole and not isinstance(present, float))

    def ramped(self, progress: Any) -> Any:
        assert self.ramp_fraction
        share = progress / self.ramp_fraction
        share = share.clamp(max=1) if hasattr(share, "clamp") else min(share, 1)
        value = (1 - share) * self.first + share * self.last
        return (value + 0.5) // 1 if self.is_whole else value

    def drawn(self, uniform: Any) -> Any:
        low, high = sorted((self.first, self.last))
        if self.is_whole:
            return low + (high - low + 1) * uniform // 1
        return low + (high - low) * uniform


def _check_ranges(ranges: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, text in flatten(ranges).items():
        Variation.parse(name, text, None)
    return ranges


Ranges = Annotated[dict[str, Any], AfterValidator(_check_ranges)]
