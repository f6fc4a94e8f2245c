"""Gathers statistics on what an environment returns."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rlrun.core.observations import VECTOR, ObservationLayout, Observations
from rlrun.sim.contract import Transition


class Survey:
    def __init__(self, obs_layout: ObservationLayout, first: Observations) -> None:
        self._obs_layout = obs_layout
        pixels = [f"mean pixel {leaf.name}".strip() for leaf in obs_layout.images.values()]
        self._names = [*map(obs_layout.describe_column, range(obs_layout.width)), *pixels, "reward"]
        self._range = _Range.empty(len(self._names))
        self._ages = np.zeros(len(next(iter(first.values()))), dtype=int)
        self.outside = _outside_space(obs_layout, first)
        self.lengths: list[int] = []  # of the episodes that ended
        self.steps = self.terminated = 0

    @property
    def has_seen_every_env_end(self) -> bool:
        return bool(self._ages.max() < self.steps)

    def add(self, step: Transition) -> None:
        final = step.final_obs
        vector = [final[VECTOR]] if self._obs_layout.width else []
        pixels = [final[key].flatten(1).float().mean(1)[:, None] for key in self._obs_layout.images]
        self._range.add(torch.cat([*vector, *pixels, step.reward[:, None]], dim=1))
        for obs in (final, step.obs):
            self.outside = _outside_space(self._obs_layout, obs) | self.outside
        done = step.done.cpu().numpy()
        self._ages += 1
        self.lengths += self._ages[done].tolist()
        self._ages[done] = 0
        self.terminated += int(step.terminated.sum())
        self.steps += 1

    def scales(self) -> dict[str, dict[str, float | None]]:
        return {name: self._range.plain(column) for column, name in enumerate(self._names)}


@dataclass
class _Range:
    """Running statistics of the finite values in each column."""

    low: np.ndarray
    high: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    count: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "_Range":
        return cls(*(np.full(width, start) for start in (np.inf, -np.inf, 0.0, 0.0, 0.0)))

    def add(self, values: Tensor) -> None:
        rows = values.double().cpu().numpy()
        finite = np.isfinite(rows)
        self.low = np.minimum(self.low, rows.min(0, where=finite, initial=np.inf))
        self.high = np.maximum(self.high, rows.max(0, where=finite, initial=-np.inf))
        self.total += rows.sum(0, where=finite)
        self.squares += np.square(rows).sum(0, where=finite)
        self.count += finite.sum(0)

    def plain(self, column: int) -> dict[str, float | None]:
        if not self.count[column]:
            return dict.fromkeys(("min", "max", "mean", "std"))
        mean = self.total[column] / self.count[column]
        variance = max(0.0, self.squares[column] / self.count[column] - mean**2)
        values = {
            "min": self.low[column],
            "max": self.high[column],
            "mean": mean,
            "std": variance**0.5,
        }
        return {key: float(value) for key, value in values.items()}


def _outside_space(obs_layout: ObservationLayout, obs: Observations) -> dict[str, str]:
    """A message for each leaf of the observation that has left its space."""
    messages = {}
    images = {leaf.path: obs[key] for key, leaf in obs_layout.images.items()}
    for leaf in obs_layout.space.leaves:
        if leaf.size == 0:
            continue
        values = (
            images[leaf.path]
            if leaf.kind == "image"
            else obs[VECTOR][:, obs_layout.columns_at(leaf)]
        )
        rows = values.flatten(1).cpu().numpy()
        name = f"The observation '{leaf.name}'" if leaf.path else "The observation"
        if leaf.kind == "categorical":
            if (rows.sum(1) < leaf.size).any():
                messages[name] = (
                    f"{name} took a value outside its space, which the policy cannot see."
                )
            continue
        with np.errstate(over="ignore"):
            low, high = np.array([leaf.low, leaf.high], np.float32)
        wrong = (rows < low) | (rows > high)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            messages[name] = (
                f"{name} was {rows[row, column]:g} at position {column}, outside its space."
            )
    return messages
