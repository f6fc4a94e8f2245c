"""Draws each episode's physical parameters for a batch of MuJoCo worlds, and pushes them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlrun.core.noise import Noise
from rlrun.core.tensors import Tensors
from rlrun.sim.mujoco.actuators import with_peak_forces_stated
from rlrun.sim.mujoco.parameters import PARAMETERS, field_of, powers_of
from rlrun.sim.mujoco.parts import owners, parts_for

Ranges = Mapping[str, np.ndarray]  # by key, each env's lowest and highest value as [2, envs]


class _Range:
    """A key's range, and a draw from it for each of `count` parts."""

    def __init__(self, key: str, ends: np.ndarray, count: int) -> None:
        self.key, self.count = key, count
        self._low, self._high = torch.tensor(ends, dtype=torch.float32)[..., None]

    def draw(self, noise: Noise) -> Tensor:
        return torch.lerp(self._low, self._high, noise.uniform(f"randomize/{self.key}", self.count))


class _Effect(NamedTuple):
    field: str
    columns: Tensor  # for each of the field's entries, or rows, its place among the draws
    weight: Tensor  # the power of a factor, or 1 for an offset, where it applies
    is_offset: bool = False


class Randomizer:
    """An episode's draws are one row of numbers, from which the model's fields follow."""

    def __init__(self, model: Any, ranges: Ranges) -> None:
        self._ranges: list[_Range] = []
        self._effects: list[_Effect] = []
        self.width = 0
        for key, ends in ranges.items():
            if _parameter(key) == "com":
                self._add_offsets(model, key, ends)
            elif _parameter(key) != "push":
                self._add_factors(model, key, ends)
        stated = with_peak_forces_stated(model) if self._effects else {}
        nominal = {each.field: field_of(model, each.field) for each in self._effects} | stated
        self._nominal = {field: torch.tensor(values) for field, values in nominal.items()}
        self.fields = list(nominal)

    def draw(self, noise: Noise) -> Tensor:
        parts = []
        for each in self._ranges:
            values = each.draw(noise)
            if _parameter(each.key) == "com":
                directions = noise.normal(f"randomize/{each.key}", 3 * each.count)
                units = functional.normalize(directions.reshape(-1, each.count, 3), dim=2)
                values = (values[..., None] * units).flatten(1)
            parts.append(values)
        return torch.cat(parts, dim=1)

    def values(self, draws: Tensor) -> Tensors:
        """The fields that change, in float64, with a row for each row of `draws`."""
        draws = draws.double()
        values = {field: x.expand(len(draws), *x.shape) for field, x in self._nominal.items()}
        for field, columns, weight, is_offset in self._effects:
            drawn, old = draws[:, columns], values[field]
            values[field] = old + drawn * weight if is_offset else old * drawn**weight
        return values

    def _add_factors(self, model: Any, key: str, ends: np.ndarray) -> None:
        parameter = _parameter(key)
        parts = parts_for(model, key) if key != parameter else None
        for field, power in powers_of(model, parameter).items():
            places = np.zeros(len(power), int)
            if parts is not None:
                places = _places(owners(model, PARAMETERS[parameter].kind, field), parts)
            places = places.reshape(-1, *[1] * (power.ndim - 1))
            columns, weight = self.width + places.clip(0), power * (places >= 0)
            self._effects.append(_Effect(field, torch.tensor(columns), torch.tensor(weight)))
        self._ranges.append(_Range(key, ends, 1 if parts is None else len(parts)))
        self.width += self._ranges[-1].count

    def _add_offsets(self, model: Any, key: str, ends: np.ndarray) -> None:
        bodies = parts_for(model, key)
        places = _places(np.arange(model.nbody)[:, None], bodies)[:, None]
        columns = self.width + 3 * places.clip(0) + np.arange(3)
        self._effects.append(
            _Effect("body_ipos", torch.tensor(columns), torch.tensor(places >= 0), is_offset=True)
        )
        self._ranges.append(_Range(key, ends, len(bodies)))
        self.width += 3 * len(bodies)


class Pushes:
    """Each is a level force for one step, which would change a free robot's speed that much."""

    def __init__(self, model: Any, ranges: Ranges, dt: float, interval: float) -> None:
        self._chance = torch.tensor(dt / interval)
        self._sources: list[tuple[_Range, Tensor]] = []
        for key, ends in ranges.items():
            if _parameter(key) == "push" and ends.any():
                bodies = parts_for(model, key)
                newtons = np.eye(model.nbody)[bodies] * model.body_subtreemass / dt
                by_body = torch.tensor(newtons, dtype=torch.float32)[..., None]
                self._sources.append((_Range(key, ends, len(bodies)), by_body))

    def __bool__(self) -> bool:
        return bool(self._sources)

    def wrenches(self, noise: Noise) -> Tensor:
        """This step's `xfrc_applied`."""
        forces = []
        for each, by_body in self._sources:
            timing, turn = noise.uniform(f"randomize/{each.key}/when", 2 * each.count).chunk(2, 1)
            speed, angle = each.draw(noise) * (timing < self._chance), math.tau * turn
            change = torch.stack([speed * angle.cos(), speed * angle.sin()], dim=2)
            forces.append((change[:, :, None] * by_body).sum(1))
        return functional.pad(torch.stack(forces).sum(0), (0, 4))


def _parameter(key: str) -> str:
    return key.rpartition(".")[2]


def _places(candidates: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each row, the position in the sorted `parts` of one of its candidates, or -1."""
    positions = np.where(np.isin(candidates, parts), np.searchsorted(parts, candidates), -1)
    return positions.max(1, initial=-1)
