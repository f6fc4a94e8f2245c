"""Running statistics that stay frozen while samples are gathered for their next update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.core.ranks import Ranks

CLIP = 10.0


class Normalizer(nn.Module):
    """Standardizes the last dimension, except the columns that `scaled` marks false."""

    def __init__(
        self, scaled: Sequence[bool], centres: bool = True, magnifies: bool = True
    ) -> None:
        super().__init__()
        width = len(scaled)
        self._centres, self._magnifies = centres, magnifies
        self._scaled = torch.tensor(scaled, dtype=torch.bool)
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(width, dtype=torch.float64))
        self.variance = nn.Buffer(torch.zeros(width, dtype=torch.float64))
        self.shift = nn.Buffer(torch.zeros(width))
        self.gain = nn.Buffer(torch.ones(width))

    def __call__(self, x: Tensor) -> Tensor:
        return ((x - self.shift) * self.gain).clamp(-CLIP, CLIP)

    def add(self, count: Tensor, sums: Tensor, squares: Tensor) -> None:
        """Take in samples, given by the sums of their differences from the present mean."""
        total = (self.count + count).clamp(min=1)
        drift = sums / total
        self.variance.copy_(
            ((self.count * self.variance + squares) / total - drift**2).clamp(min=0)
        )
        self.mean.add_(drift)
        self.count.add_(count)
        # A column that has been constant keeps its scale, or its first change would saturate it.
        spread = self.variance if self._centres else self.variance + self.mean**2
        least = 1e-16 if self._magnifies else 1.0
        varies = self._scaled & (spread > least + (1e-7 * self.mean) ** 2)
        self.gain.copy_(torch.where(varies, spread.rsqrt(), 1.0))
        if self._centres:
            self.shift.copy_(self.mean * self._scaled)


class Tally:
    """Accumulates samples for a normalizer within a step, in sums per env until `commit`."""

    def __init__(self, normalizer: Normalizer, num_envs: int) -> None:
        self._normalizer = normalizer
        self._count = torch.zeros(num_envs, dtype=torch.int32)
        self._sums = torch.zeros(num_envs, len(normalizer.mean), dtype=torch.float64)
        self._squares = torch.zeros_like(self._sums)

    def add(self, x: Tensor, counts: Tensor | None = None) -> None:
        """Add the rows of `x`, or only those where the boolean `counts` holds."""
        difference = x.double() - self._normalizer.mean
        if counts is not None:
            difference = torch.where(counts.unsqueeze(1), difference, 0.0)
        self._count += 1 if counts is None else counts
        self._sums += difference
        self._squares += difference * difference

    def commit(self, ranks: Ranks) -> None:
        """Move the normalizer by every rank's samples, and start again."""
        count = self._count.sum(0, keepdim=True, dtype=torch.float64)
        totals = ranks.all_reduce_(torch.cat([count, self._sums.sum(0), self._squares.sum(0)]))
        self._normalizer.add(totals[0], *totals[1:].chunk(2))
        for tensor in (self._count, self._sums, self._squares):
            tensor.zero_()
