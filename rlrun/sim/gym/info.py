"""Gathers the numbers in a Gymnasium env's `info`, episode by episode."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlrun.core.reports import ENDED, INFO, MOST_TAGS, SUCCESS, SUCCESS_NAMES, Totals, add_totals
from rlrun.core.spaces import ACTION_MASK

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_DEEPEST = 4
_MOST_WAITING = 4096
# The second is the wall time from RecordEpisodeStatistics, which no run could repeat.
_IGNORED = (ACTION_MASK, "episode/t", "TimeLimit.truncated")


class InfoTally:
    """An episode's value is the mean over the steps that gave it, and its success is the last.

    What only the reset gave counts too. Anything but a finite number is passed over.
    """

    def __init__(self) -> None:
        self._ended: Totals = {}
        self._at_reset: dict[Any, list[float]] = {}
        self._running: dict[Any, list[float]] = {}  # a total and a count by name
        self._is_under_way = False
        # Most envs give the same numbers at every step, and those are cheaper to add up in bulk.
        self._usual_names: tuple[Any, ...] = ()
        self._waiting: list[Any] = []

    def begin_episode(self, info: Any) -> None:
        self._running, self._usual_names, self._waiting = {}, (), []
        self._add(info)
        self._at_reset, self._running, self._is_under_way = self._running, {}, True

    def add_step(self, info: Any) -> None:
        if type(info) is dict and tuple(info) == self._usual_names:
            self._waiting += info.values()
            if len(self._waiting) > _MOST_WAITING:
                self._add_waiting()
            return
        self._add_waiting()
        self._add(info)
        is_plain = type(info) is dict and all(isinstance(x, _NUMBERS) for x in info.values())
        self._usual_names = tuple(info) if is_plain else ()

    def _add_waiting(self) -> None:
        names, waiting, self._waiting = self._usual_names, self._waiting, []
        for place, name in enumerate(names if waiting else ()):
            column = waiting[place :: len(names)]
            entry = None if name in SUCCESS_NAMES else self._running.get(name)
            with contextlib.suppress(TypeError, OverflowError, ValueError):
                if entry and math.isfinite(total := math.fsum(column)):
                    entry[:] = entry[0] + total, entry[1] + len(column)
                    continue
            for value in column:
                self._add({name: value})

    def _add(self, info: Any, prefix: str = "") -> None:
        running = self._running
        for key, value in info.items() if isinstance(info, Mapping) else ():
            name = f"{prefix}{key}" if prefix else key
            if not isinstance(value, _NUMBERS):
                if isinstance(value, Mapping) and prefix.count("/") < _DEEPEST:
                    self._add(value, f"{name}/")
                if (value := _only_number(value)) is None:
                    continue
            try:
                if not math.isfinite(value := float(value)):
                    continue
            except OverflowError:  # a hash, say
                continue
            if name in SUCCESS_NAMES:
                running[SUCCESS] = [value, 1]
            elif entry := running.get(name):
                entry[0] += value
                entry[1] += 1
            elif len(running) < MOST_TAGS and name not in _IGNORED:
                running[name] = [value, 1]

    def end_episode(self) -> None:
        if self._is_under_way:
            self._is_under_way = False
            self._add_waiting()
            values = {
                name if name == SUCCESS else f"{INFO}{name}": total / count
                for name, (total, count) in (self._at_reset | self._running).items()
            }
            self.add_episode(values | {ENDED: 1.0})

    def add_episode(self, values: Mapping[str, float]) -> None:
        add_totals(self._ended, {tag: (value, 1) for tag, value in values.items()})

    def take(self) -> Totals:
        ended, self._ended = self._ended, {}
        return ended


def _only_number(value: Any) -> Any:
    """The number in an array or tensor that holds just one."""
    shape = getattr(value, "shape", None)
    is_single = isinstance(shape, tuple) and math.prod(shape) == 1 and hasattr(value, "item")
    return value.item() if is_single and isinstance(value.item(), _NUMBERS) else None
