"""Finds out whether a loss treats each sample by itself.

Only then can a minibatch be cut into chunks. A loss that uses batch statistics would otherwise
see other statistics for each number of threads.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rlrun.algos.learner.minibatch import Loss, Minibatch
from rlrun.core.tensors import Tensors
from rlrun.engine.dispatch import OperatorMode

_PRIMES = (53, 59, 61, 67, 71)
_FEWER = 20
_REPLACED = 7
_TINY = 1e-2


class _Call(NamedTuple):
    operator: Any
    arguments: list[Any]
    results: list[Tensor]


def is_separable(loss: Loss, weights: Tensors, data: Mapping[str, Tensor], steps: int) -> bool:
    """Whether each sample's loss is independent of the others, in trials on random sequences.

    The trials look at every operator, so they also find a term whose coefficient is still zero.
    The samples' dimension is known by its length, a prime that no other dimension has.
    """
    # Negative data opens some gates, such as `advantage < 0`, but makes a logarithm blind.
    return all(_passes_trials(loss, weights, data, steps, lowest) for lowest in (0.0, -1.0))


def _passes_trials(
    loss: Loss, weights: Tensors, data: Mapping[str, Tensor], steps: int, lowest: float
) -> bool:
    sides = {side for each in (*weights.values(), *data.values()) for side in each.shape[-1:]}
    count = next((prime for prime in _PRIMES if all(side % prime for side in sides)), _PRIMES[0])
    generator = torch.Generator().manual_seed(0)
    random = {key: _random_like(x[:steps, :1], count, lowest, generator) for key, x in data.items()}
    rows = torch.arange(steps * (count + 1)).view(steps, -1)

    def trial(sequences: list[int]) -> tuple[list[Tensor], list[_Call]]:
        batch = Minibatch(random, rows[:, sequences])
        with _Calls() as log:
            return _results(loss, weights, batch), log.calls

    results, calls = trial([*range(count)])
    if any(each.shape != (steps * count,) for each in results) or _sums_samples(calls, count):
        return False
    _, with_one_replaced = trial([count if index == _REPLACED else index for index in range(count)])
    if len(with_one_replaced) != len(calls) or not all(
        _differ_in_one_sequence(first, second, count)
        for call, other in zip(calls, with_one_replaced, strict=True)
        for first, second in zip(call.results, other.results, strict=False)
    ):
        return False
    # Nor may a sample's place or the minibatch's size matter, as in `value / len(value)`.
    some_results, some_calls = trial([*range(count - _FEWER, count)])
    return _numbers(some_calls) == _numbers(calls) and all(
        torch.allclose(some, each.view(steps, -1)[:, -_FEWER:].flatten(), 1e-3, 1e-5, True)
        for some, each in zip(some_results, results, strict=True)
    )


def _results(loss: Loss, weights: Tensors, batch: Minibatch) -> list[Tensor]:
    with torch.enable_grad():  # a loss may take gradients of its own
        losses, diagnostics = loss(
            {k: v.detach().requires_grad_() for k, v in weights.items()}, batch
        )
    return [each.detach().float() for each in (losses, *diagnostics.values())]


def _random_like(one_env: Tensor, count: int, lowest: float, generator: torch.Generator) -> Tensor:
    """Data for `count` sequences, and for one more that is the opposite of the one it replaces."""
    values = one_env.repeat_interleave(count + 1, dim=1)
    if values.is_floating_point():
        values.uniform_(lowest, 1, generator=generator)
        values[:, count] = lowest + 1 - values[:, _REPLACED]
        return values
    is_index = values.dtype not in (torch.bool, torch.uint8)
    return values if is_index else values.random_(generator=generator)


def _sums_samples(calls: list[_Call], count: int) -> bool:
    """Whether some operator's result has lost the samples' dimension."""

    def has_samples(values: Iterable[Any]) -> bool:
        return any(_sample_axes(each, count) for each in values if isinstance(each, Tensor))

    return any(
        has_samples(call.arguments) and not has_samples(call.results)
        for call in calls
        if not call.operator.__name__.startswith("new_")
    )


def _differ_in_one_sequence(first: Tensor, second: Tensor, count: int) -> bool:
    if first.shape != second.shape:
        return False
    differs = ~torch.isclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True)
    for axis in _sample_axes(first, count):
        along = differs.movedim(axis, 0).reshape(first.shape[axis], -1).any(1)
        # The axis may be joined with another, such as time, on either side.
        layouts = along.view(-1, count).any(0), along.view(count, -1).any(1)
        if all(sequences.sum() > sequences[_REPLACED] for sequences in layouts):
            return False
    return True


def _sample_axes(tensor: Tensor, count: int) -> list[int]:
    return [axis for axis, side in enumerate(tensor.shape) if side and side % count == 0]


def _numbers(calls: list[_Call]) -> list[str]:
    """The Python numbers that are computed with. As text, a NaN equals itself."""
    pointwise = (call for call in calls if torch.Tag.pointwise in call.operator.tags)
    return [repr(x) for call in pointwise for x in call.arguments if isinstance(x, int | float)]


def _is_tiny_coefficient(value: Any) -> bool:
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    return isinstance(value, int | float) and abs(value) < _TINY


def _one_like(value: Any) -> Any:
    return torch.ones_like(value) if isinstance(value, Tensor) else type(value)(1)


class _Calls(OperatorMode):
    """Logs the operators. It leaves out tiny coefficients, which would hide their terms."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        is_product = operator.overloadpacket is torch.ops.aten.mul
        given = [_one_like(x) if is_product and _is_tiny_coefficient(x) else x for x in args]
        result = operator(*given, **kwargs)
        if "empty" not in operator.__name__:  # whose values are whatever the memory held
            results = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
            self.calls.append(_Call(operator, tree_leaves(args), results))
        return result
