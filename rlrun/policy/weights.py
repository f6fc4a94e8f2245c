"""A model's weights as one flat tensor, with a named view of each of its tensors.

Flat weights make an optimizer step, a gradient exchange and an ARS population one tensor each.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError


class Weight(NamedTuple):
    """A tensor that starts orthogonal with this gain or, if the gain is 0, filled with `fill`."""

    shape: tuple[int, ...]
    gain: float = 0.0
    fill: float = 0.0
    draw: Callable[[int], Tensor] | None = None  # in place of both: its first values for a seed


def joined(*groups: Mapping[str, Weight]) -> dict[str, Weight]:
    """All these weights, in order. No name may be used twice."""
    weights: dict[str, Weight] = {}
    for group in groups:
        if taken := sorted(weights.keys() & group.keys()):
            raise UsageError(f"There is already a weight named {taken[0]}. Choose another name.")
        weights |= group
    return weights


class WeightLayout:
    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self.weights = dict(weights)
        self.shapes = [weight.shape for weight in weights.values()]
        self._sizes = [math.prod(shape) for shape in self.shapes]
        self.size = sum(self._sizes)

    def views(self, flat: Tensor) -> Tensors:
        """Named views of [size] weights, or of [population, size] weights."""
        parts = zip(self.weights, self.shapes, flat.split(self._sizes, dim=-1), strict=True)
        return {name: part.view((*flat.shape[:-1], *shape)) for name, shape, part in parts}

    def flatten(self, named: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([named[name].flatten() for name in self.weights])

    def initial(self, generator: torch.Generator) -> Tensor:
        """Fresh weights, made on the CPU so that a seed gives the same ones on every device."""
        named = {}
        for name, (shape, gain, fill, draw) in self.weights.items():
            named[name] = (
                draw(generator.initial_seed()) if draw else torch.full(shape, fill, device="cpu")
            )
            if gain:
                torch.nn.init.orthogonal_(named[name], gain, generator)
        return self.flatten(named)


class FlatModule(nn.Module):
    """A module whose `weights` keep their address, since `views` and compiled steps hold it."""

    weights: Tensor
    views: Tensors

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weights" and name in self._buffers:
            self.weights.copy_(value.detach())
        else:
            super().__setattr__(name, value)

    def check_not_moved(self) -> None:
        if next(iter(self.views.values())).data_ptr() != self.weights.data_ptr():
            raise UsageError("Assign to the weights themselves, and not to their `.data`.")
