"""Finds out whether a loss treats each sample by itself.

Only then can a minibatch be cut into chunks. A loss that uses batch statistics would otherwise
see other statistics for each number of threads.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rlrun.algos.learner.minibatch import Loss, Minibatch
from rlrun.core.tensors import Tensors
from rlrun.engine.dispatch import OperatorMode

_PRIMES = (53, 59, 61, 67, 71)
_ALONE = 20


def is_separable(loss: Loss, weights: Tensors, data: Mapping[str, Tensor], steps: int) -> bool:
    """Tries the loss on random sequences of `steps`, with two tests that complement each other."""
    sides = {side for each in (*weights.values(), *data.values()) for side in each.shape[-1:]}
    count = next((prime for prime in _PRIMES if all(side % prime for side in sides)), _PRIMES[0])
    generator = torch.Generator().manual_seed(0)
    random = {key: _random_like(value[:steps, :1], count, generator) for key, value in data.items()}
    rows = torch.arange(steps * count).view(steps, count)

    # No operator may sum the samples up, however little the result then matters.
    with _Reductions(count) as reductions:
        together = _results(loss, weights, Minibatch(random, rows))
    if reductions.were_seen or any(each.shape != (rows.numel(),) for each in together):
        return False
    # And a sample must come out the same in other company, as it does not after a sort or a roll.
    alone = _results(loss, weights, Minibatch(random, rows[:, -_ALONE:]))
    return all(
        torch.allclose(some, each.view_as(rows)[:, -_ALONE:].flatten(), 1e-3, 1e-5, equal_nan=True)
        for some, each in zip(alone, together, strict=True)
    )


def _results(loss: Loss, weights: Tensors, batch: Minibatch) -> list[Tensor]:
    with torch.enable_grad():  # a loss may take gradients of its own
        losses, diagnostics = loss(
            {k: v.detach().requires_grad_() for k, v in weights.items()}, batch
        )
    return [each.detach().float() for each in (losses, *diagnostics.values())]


def _random_like(one_env: Tensor, count: int, generator: torch.Generator) -> Tensor:
    values = one_env.repeat_interleave(count, dim=1)
    if values.is_floating_point():
        return values.uniform_(generator=generator)
    is_index = values.dtype not in (torch.bool, torch.uint8)
    return values if is_index else values.random_(generator=generator)


class _Reductions(OperatorMode):
    """Watches for an operator whose result has lost the samples' dimension, of length `count`."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count, self.were_seen = count, False

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        if self._has_samples(tree_leaves(args)) and not operator.__name__.startswith("new_"):
            self.were_seen |= not self._has_samples(tree_leaves(result))
        return result

    def _has_samples(self, values: Iterable[Any]) -> bool:
        tensors = [each for each in values if isinstance(each, Tensor)]
        return any(side and side % self._count == 0 for each in tensors for side in each.shape)
