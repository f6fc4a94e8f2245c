"""Divides an observation among the sensors that the config names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rlrun.config.latency import ERRORS, LatencyConfig, ObsLinkConfig, SensorConfig
from rlrun.config.span import Span
from rlrun.core.observations import VECTOR, ObservationLayout
from rlrun.core.spaces import Leaf
from rlrun.errors import UsageError

SHARED = "latency.obs"


@dataclass(frozen=True)
class Sensor:
    key: str  # in the config
    link: ObsLinkConfig
    part: str  # the key in `Observations`
    columns: tuple[int, ...] = ()  # of the observation's vector


def sensors_of(config: LatencyConfig, obs_layout: ObservationLayout) -> list[Sensor]:
    """The named sensors, and `latency.obs` for all the rest."""
    # A place is a column of the vector, or the key of an image.
    leaves: dict[int | str, Leaf] = dict(enumerate(obs_layout.columns))
    leaves.update(obs_layout.images.items())
    owners = dict.fromkeys(leaves, SHARED)
    links = {SHARED: config.obs}
    for name, sensor in config.sensors.items():
        key = f"latency.sensors.{name}"
        links[key] = sensor.over(config.obs)
        for place in _places(key, name, sensor, leaves):
            if owners[place] != SHARED:
                raise UsageError(f"{key} overlaps {owners[place]}. Give each value to one sensor.")
            owners[place] = key
    sensors = []
    for key, link in links.items():
        places = [place for place, owner in owners.items() if owner == key]
        columns = tuple(place for place in places if isinstance(place, int))
        sensors += [Sensor(key, link, VECTOR, columns)] if columns else []
        sensors += [Sensor(key, link, place) for place in places if isinstance(place, str)]
        # An error that a sensor merely inherits is meant for whichever real values there are.
        own = config.sensors.get(key.removeprefix("latency.sensors."))
        has_reals = any(leaves[place].kind == "real" for place in (places if own else leaves))
        for error in () if has_reals else ERRORS:
            if size := getattr(own or link, error):
                raise UsageError(
                    f"{key}.{error}={size} has no effect: {error} is added to real values, "
                    "not to images or discrete ones. Set it to 0."
                )
    return sensors


def _places(
    key: str, name: str, sensor: SensorConfig, leaves: dict[int | str, Leaf]
) -> Iterator[int | str]:
    named = [place for place, leaf in leaves.items() if name in _names_of(leaf)]
    if sensor.index is None and named:
        yield from named
        return
    keys = sorted({name for leaf in leaves.values() for name in _names_of(leaf)})
    if keys and not named:
        raise UsageError(f"{key} names no part of the observation, which has: {', '.join(keys)}.")
    if sensor.index is None:
        raise UsageError(f"{key} needs its place in the observation, as in +{key}.index=0..2.")
    within = named or list(leaves)
    if any(leaves[place].kind in ("image", "categorical") for place in within):
        raise UsageError(f"{key}.index={sensor.index} cannot divide an image or a category.")
    try:
        low, high, is_time = Span.parse(sensor.index)
    except ValueError:
        low, high, is_time = 0.0, 0.0, True
    if is_time or not (low.is_integer() and high.is_integer()) or high >= len(within):
        raise UsageError(
            f"{key}.index={sensor.index} must be a position from 0 to {len(within) - 1}, "
            "or an inclusive range of them such as 0..1."
        )
    yield from within[int(low) : int(high) + 1]


def _names_of(leaf: Leaf) -> list[str]:
    """A leaf at ["arm"]["joints"] answers to `arm` and `arm__joints`, which Hydra takes as keys."""
    words = [re.sub(r"[^\w-]", "_", str(key)) for key in leaf.path]
    return ["__".join(words[: depth + 1]) for depth in range(len(words))]
