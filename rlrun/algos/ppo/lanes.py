"""Shares a minibatch among threads, in chunks whose activations stay in a core's own cache.

Threads that each work out a whole gradient meet once per minibatch. Threads that share each
operator meet dozens of times, and pass every activation between their caches.
"""

import math

import torch
from torch import Tensor

from rlrun.config.schema import Config
from rlrun.policy import Policy

_CHUNK_ROWS = 512
_FEWEST_SEQUENCES_PER_CHUNK = 64  # a recurrent product has a row for each


def can_split(config: Config, policy: Policy) -> bool:
    """Only native code runs lanes side by side, and convolutions use threads well by themselves."""
    return config.compile is True and config.backend == "native" and not policy.encoders


class Lane:
    """Adds up one thread's chunks. `positions` and `shares` have a row for each."""

    def __init__(self, positions: Tensor, shares: Tensor, size: int) -> None:
        self.chunks = len(positions)
        self.total = torch.zeros(size)
        self._positions, self._shares = positions.clone(), shares.clone()
        self._chunk = torch.zeros(1, dtype=torch.long)

    def next_chunk(self) -> tuple[Tensor, Tensor]:
        """The positions of its sequences in the minibatch, and each sample's share of the mean."""
        return self._positions[self._chunk][0], self._shares[self._chunk][0]

    def add(self, part: Tensor) -> None:
        self.total.copy_(torch.where(self._chunk == 0, 0.0, self.total) + part)
        self._chunk.copy_(torch.where(self._chunk == self.chunks - 1, 0, self._chunk + 1))


def whole(sequences: int, length: int, share: float, size: int) -> Lane:
    return Lane(torch.arange(sequences)[None], torch.full((1, sequences * length), share), size)


def split(sequences: int, length: int, threads: int, share: float, size: int) -> list[Lane]:
    """Lanes of equal shape. Any places left over repeat the last sequence, with no share."""
    lanes = min(threads, sequences)
    widest = max(_CHUNK_ROWS // length, _FEWEST_SEQUENCES_PER_CHUNK)
    chunks = math.ceil(sequences / (lanes * widest))
    width = math.ceil(sequences / (lanes * chunks))
    positions = torch.arange(lanes * chunks * width).view(lanes, chunks, width)
    shares = (share * (positions < sequences)).repeat(1, 1, length)
    positions = positions.clamp(max=sequences - 1)
    return [Lane(*tables, size) for tables in zip(positions, shares, strict=True)]
