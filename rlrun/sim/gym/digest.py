"""Tells whether a used environment's whole state equals an earlier one."""

import hashlib
import types
from typing import Any

import cloudpickle
import gymnasium

from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.gym.layers import AnyEnv, layers_of
from rlrun.sim.gym.score import Scorekeeper


def digest(env: AnyEnv, *more: Any) -> bytes | None:
    """A hash of its layers' state and of `more`. None if any of that cannot be inspected."""
    layers, checksum = layers_of(env), hashlib.sha256()
    try:
        _Pickler(checksum, layers).dump([*map(vars, layers), *more])
    except FAILURES as error:  # a native object can refuse with any error
        pass_on_stop(error)
        return None
    return checksum.digest()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, checksum: Any, layers: list[AnyEnv]) -> None:
        super().__init__(types.SimpleNamespace(write=self._write))
        self._checksum, self._layers = checksum, layers

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, gymnasium.Env) and not any(value is each for each in self._layers):
            raise TypeError("an env may pickle its arguments in place of its state")
        return "left out" if isinstance(value, gymnasium.Env | Scorekeeper) else None

    def _write(self, data: Any) -> None:
        self._checksum.update(data.raw() if hasattr(data, "raw") else data)
