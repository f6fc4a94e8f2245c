"""Random numbers for an exported policy that samples, from a generator that lives in its state.

Park and Miller's generator takes only integer arithmetic, so every runtime draws the same.
"""

import math

import torch
from torch import Tensor

from rlrun.core.noise import Random

STATE_WIDTH = 2

_MODULUS, _MULTIPLIER = 2**31 - 1, 48271
_HALF = 2**16  # float32 holds each half of the state exactly
_LEVELS = 2**23


class CarriedRandom(Random):
    """`state` is [envs, 2]. Zeros stand for a seed that the runtime is to draw."""

    def __init__(self, state: Tensor) -> None:
        drawn = (torch.rand_like(state) * (_HALF // 2 - 1)).floor() + 1
        halves = torch.where(state.sum(1, keepdim=True) == 0, drawn, state).long()
        self._seed = halves[:, :1] * _HALF + halves[:, 1:]

    @property
    def state(self) -> Tensor:
        low = self._seed % _HALF
        return torch.cat([(self._seed - low).float() / _HALF, low.float()], dim=1)

    def standard(self, kind: str, shape: tuple[int, ...]) -> Tensor:
        values = self._uniform(math.prod(shape))
        if kind == "normal":  # by Box and Muller's transform
            values = (-2 * values.log()).sqrt() * (math.tau * self._uniform(math.prod(shape))).cos()
        return values.reshape(-1, *shape)

    def _uniform(self, count: int) -> Tensor:
        jumps = torch.tensor([pow(_MULTIPLIER, k, _MODULUS) for k in range(1, count + 1)])
        draws = self._seed * jumps % _MODULUS
        self._seed = draws[:, -1:]
        return ((draws % _LEVELS).float() + 0.5) / _LEVELS
