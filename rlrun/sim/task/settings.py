"""The attributes of a torch task that a run replaces: randomized, drawn and ramped ones."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.config.env import TaskConfig
from rlrun.config.variation import Variation
from rlrun.core.noise import Noise
from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError
from rlrun.sim.mujoco.task import MujocoTask
from rlrun.sim.task.derived import derived_constant
from rlrun.sim.task.interface import State, Task
from rlrun.sim.task.parameters import has_effect
from rlrun.variables.reach import Reach

# Before the names of each env's own values in the state.
_PARAMETER, _DRAWN = "<parameter>", "<drawn>"
_FIXED = ("dt", "max_steps")


def why_withheld(task: Task, config: TaskConfig, name: str) -> str | None:
    """Why a physical parameter cannot be randomized, if it cannot. It steps `task`."""
    if not has_effect(task, name, getattr(task, name)):
        return "it is zero, or no method computes with it"
    return _stale_constant(task, config, name, 1.1 * getattr(task, name))


def _stale_constant(task: Task, config: TaskConfig, name: str, other: Any) -> str | None:
    constant = derived_constant(type(task), config.kwargs, name, other)
    return constant and (
        f"the task computes {constant} from it only once, which would not follow. Compute that in "
        f"step() or a plain property, or from a constant NOMINAL_{name.upper()} if it is to stay"
    )


def checked_variations(task: Task, config: TaskConfig) -> list[Variation]:
    """Refuse a setting that the task would not follow. It steps `task`."""
    variations, fixed = [], (*_FIXED, "substeps") if isinstance(task, MujocoTask) else _FIXED
    for variation in config.variations:
        name, present = variation.name, getattr(task, variation.name, None)
        if name in fixed or not isinstance(present, numbers.Real) or isinstance(present, bool):
            known = (key for key in dir(task) if key[0] != "_" and key not in fixed)
            names = [key for key in known if type(getattr(task, key, None)) in (int, float)]
            raise UsageError(
                f"{variation.key} names no number that can vary among the task's attributes, "
                f"which has: {', '.join(names) or 'none'}."
            )
        other = variation.last if variation.last != present else variation.first
        other = int(other) if variation.is_whole else other
        if name not in Reach([task]).used_in_episodes:
            raise UsageError(f"{variation.key} would have no effect: no method computes with it.")
        if reason := _stale_constant(task, config, name, other):
            raise UsageError(f"{variation.key} cannot vary: {reason}.")
        variations.append(variation.for_setting(present))
    return variations


class Settings:
    """A drawn value is part of each env's state. A ramped one is the same for all envs."""

    def __init__(
        self, task: Task, variations: Sequence[Variation], factors: Mapping[str, np.ndarray]
    ) -> None:
        self._ramps = [each for each in variations if each.ramp_fraction]
        self._draws = [each for each in variations if not each.ramp_fraction]
        self._varied = {each.name for each in variations}
        # A factor on a varied setting multiplies its value of the moment.
        self._ranges = {
            name: (1.0 if name in self._varied else getattr(task, name))
            * torch.tensor(ends, dtype=torch.float32)
            for name, ends in factors.items()
        }
        self.names = sorted(self._varied | factors.keys())

    def draw(self, noise: Noise) -> State:
        """Each env's values for a new episode."""
        drawn = {
            _PARAMETER + name: torch.lerp(low, high, noise.uniform(f"randomize/{name}", 1)[:, 0])
            for name, (low, high) in self._ranges.items()
        }
        for each in self._draws:
            drawn[_DRAWN + each.name] = each.drawn(noise.uniform(each.key, 1)[:, 0])
        return drawn

    def values(self, state: State, progress: Tensor) -> Tensors:
        values = {each.name: _typed(each, each.ramped(progress)) for each in self._ramps}
        values |= {each.name: _typed(each, state[_DRAWN + each.name]) for each in self._draws}
        for name in self._ranges:
            factor = state[_PARAMETER + name]
            values[name] = values[name] * factor if name in values else factor
        return values


def _typed(variation: Variation, value: Tensor) -> Tensor:
    return value.long() if variation.is_whole else value
