"""Tells whether a fast form of a step does what the eager one does, up to rounding."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.precision import is_coarse_product

Call = Callable[[], object]

_ROUNDING = 1e-5  # of each value
_TOLERANCE = 5e-3  # of the size of the step's whole change to a tensor
# Many times the rounding of float32 and of a coarse product, and still far below a real fault.
_NUDGE, _COARSE_NUDGE = 2**-19, 2**-7
_NUDGED_PAIRS = 6
_SENSITIVITY_MARGIN = 4

# Tensors are compared in blocks, since most steps write a single row of a large one.
_BLOCK = 2**18

_Change = dict[int, Tensor]  # the blocks of one tensor that a call changed, by their number


def find_disagreement(eager: Call, fast: Call, written: Sequence[Tensor]) -> str | None:
    """Runs both forms from the present values and describes any difference. Changes no tensor.

    Rounding can flip a threshold or a choice, or be magnified. So a difference counts only if it is
    larger than what eager code shows when its own rounding is perturbed.
    """
    expected, actual = _changes(eager, written, written), _changes(fast, written, written)
    compared = zip(written, expected, actual, strict=True)
    suspects: list[tuple[Any, ...]] = [each for each in compared if _differs(*each)]
    for seed in range(_NUDGED_PAIRS):
        if not suspects:
            return None
        tensors = [each[0] for each in suspects]
        pair = [_changes(_Nudges(seed, sign).around(eager), written, tensors) for sign in (1, -1)]
        with_pair = [(*each, *more) for each, *more in zip(suspects, *pair, strict=True)]
        suspects = [each for each in with_pair if _differs(*each)]
    for tensor, *_ in suspects:
        dtype = str(tensor.dtype).removeprefix("torch.")
        return f"it disagrees with eager code on a {dtype} tensor of shape {list(tensor.shape)}"
    return None


@contextlib.contextmanager
def undoing(tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Gives copies of the tensors, and puts their values back afterwards."""
    originals = [tensor.clone() for tensor in tensors]
    try:
        yield originals
    finally:
        for tensor, original in zip(tensors, originals, strict=True):
            tensor.copy_(original)


def _changes(call: Call, written: Sequence[Tensor], wanted: Sequence[Tensor]) -> list[_Change]:
    """What the call does to the `wanted` ones among the tensors that it writes."""
    with undoing(written) as originals:
        call()
        before = dict(zip(map(id, written), originals, strict=True))
        return [_change(before[id(tensor)], tensor) for tensor in wanted]


def _change(before: Tensor, after: Tensor) -> _Change:
    pairs = enumerate(zip(_blocks(before), _blocks(after), strict=True))
    return {number: new.clone() for number, (old, new) in pairs if not torch.equal(old, new)}


def _blocks(tensor: Tensor) -> Sequence[Tensor]:
    return tensor.flatten().split(_BLOCK)


def _differs(before: Tensor, expected: _Change, actual: _Change, *nudged: _Change) -> bool:
    blocks, wide = _blocks(before), torch.complex128 if before.is_complex() else torch.float64
    excesses, changes = [], []
    for number in expected.keys() | actual.keys():
        old = blocks[number]
        right, given, *others = (
            each.get(number, old).to(wide) for each in (expected, actual, *nudged)
        )
        allowed = _ROUNDING * right.abs()
        if others:
            moves = (torch.stack(others) - right).abs()
            allowed += _SENSITIVITY_MARGIN * moves.nan_to_num(0.0).amax(0)
        # Where eager code is not finite either, the run is about to end.
        error = (given - right).abs().nan_to_num(torch.inf, torch.inf)
        excesses.append(float((error - allowed).nan_to_num(0.0, torch.inf).clamp(min=0).norm()))
        changes.append(float((right - old.to(wide)).abs().nan_to_num(0.0, 0.0).norm()))
    return math.hypot(*excesses) > _TOLERANCE * math.hypot(*changes)


class _Nudges(OperatorMode):
    """Perturbs each operator's results at random, by about a rounding error."""

    def __init__(self, seed: int, sign: int) -> None:
        super().__init__()
        self._seeds, self._sign = itertools.count(seed, _NUDGED_PAIRS), sign

    def around(self, call: Call) -> Call:
        def run() -> None:
            with self:
                call()

        return run

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        results = operator(*args, **kwargs)
        if operator.is_view or operator._schema.is_mutable:
            return results
        size = self._sign * (_COARSE_NUDGE if is_coarse_product(operator) else _NUDGE)
        return tree_map_only(Tensor, functools.partial(self._nudged, size), results)

    def _nudged(self, size: float, values: Tensor) -> Tensor:
        if not values.is_floating_point():
            return values
        generator = torch.Generator(values.device).manual_seed(next(self._seeds))
        shares = torch.empty_like(values).uniform_(-1, 1, generator=generator)
        # A whole number is a count or a choice, and no engine rounds it.
        return values * (1 + size * shares.masked_fill_(values == values.round(), 0))
