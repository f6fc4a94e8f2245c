"""Exploration noise that is correlated from step to step."""

import torch
from torch import Tensor, nn

from rlrun.core.noise import Random


class CorrelatedNoise(nn.Module):
    """An autoregressive process, each of whose values is still a standard normal one."""

    def __init__(self, envs: int, width: int, correlation: float) -> None:
        super().__init__()
        self.values = nn.Buffer(torch.zeros(envs, width))
        self._correlation = torch.tensor(correlation)

    def advance(self, fresh: Tensor) -> Tensor:
        fresh_share = (1 - self._correlation**2).sqrt()
        return self.values.mul_(self._correlation).add_(fresh_share * fresh)


class CorrelatedRandom(Random):
    """Passes another source's normal draws through the process."""

    def __init__(self, source: Random, process: CorrelatedNoise) -> None:
        self._source, self._process = source, process

    def standard(self, kind: str, shape: tuple[int, ...]) -> Tensor:
        values = self._source.standard(kind, shape)
        return self._process.advance(values) if kind == "normal" else values
