"""Shares a minibatch among threads, in chunks whose activations stay in a core's own cache.

A lane is one thread's share. Threads that each compute a whole gradient synchronize once per
minibatch. If they shared each operator, they would do so dozens of times, and pass every activation
between their caches.
"""

import math

import torch
from torch import Tensor

_CHUNK_ROWS = 512
_FEWEST_SEQUENCES_PER_CHUNK = 64  # a recurrent product has a row for each


class Lane:
    """Sums the gradients of one thread's chunks. `positions` and `shares` have a row per chunk."""

    def __init__(self, positions: Tensor, shares: Tensor) -> None:
        self.chunks = len(positions)
        self.total = torch.zeros(0)  # until the loss has shown how many values it gives
        self.positions, self.shares = positions.clone(), shares.clone()
        self._chunk = torch.zeros(1, dtype=torch.long)

    def next_chunk(self) -> tuple[Tensor, Tensor]:
        """The positions of its sequences in the minibatch, and each sample's share of the mean."""
        return self.positions[self._chunk][0], self.shares[self._chunk][0]

    def add(self, part: Tensor) -> None:
        self.total.copy_(torch.where(self._chunk == 0, 0.0, self.total) + part)
        self._chunk.copy_(torch.where(self._chunk == self.chunks - 1, 0, self._chunk + 1))


def split(sequences: int, length: int, threads: int, share: float) -> list[Lane]:
    """One lane per thread, all of equal shape. With 0 `threads`, one lane takes everything.

    The last chunks are padded with copies of the last sequence, whose share is 0.
    """
    lanes = min(threads or 1, sequences)
    widest = max(_CHUNK_ROWS // length, _FEWEST_SEQUENCES_PER_CHUNK) if threads else sequences
    chunks = math.ceil(sequences / (lanes * widest))
    width = math.ceil(sequences / (lanes * chunks))
    positions = torch.arange(lanes * chunks * width).view(lanes, chunks, width)
    shares = (share * (positions < sequences)).repeat(1, 1, length)
    positions = positions.clamp(max=sequences - 1)
    return [Lane(*tables) for tables in zip(positions, shares, strict=True)]
