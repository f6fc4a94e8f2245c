"""Tells whether a fast form of a step does what the eager one does, up to rounding."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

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


class _Change(NamedTuple):
    """What a call did to one tensor. Most steps write a single row of a large one."""

    positions: Tensor
    values: Tensor

    def at(self, positions: Tensor, before: Tensor) -> Tensor:
        """The values after the call at these sorted positions, which include its own."""
        values = before.take(positions)
        values[torch.searchsorted(positions, self.positions)] = self.values
        return values.to(torch.complex128 if values.is_complex() else torch.float64)


def find_disagreement(eager: Call, fast: Call, written: Sequence[Tensor]) -> str | None:
    """How the two calls differ from the present values, if they do. Every tensor stays as it is.

    Rounding can tip a threshold or a choice, or be magnified. So a difference counts only if eager
    code does not differ from itself as much when it is made to round in other ways.
    """
    expected, actual = _changes(eager, written), _changes(fast, written)
    suspects = [
        index
        for index, tensor in enumerate(written)
        if _differs(tensor, expected[index], actual[index])
    ]
    nudged = list(_changes_when_nudged(eager, written)) if suspects else []
    for index in suspects:
        tensor = written[index]
        if _differs(tensor, expected[index], actual[index], *(each[index] for each in nudged)):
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


def _changes(call: Call, written: Sequence[Tensor]) -> list[_Change]:
    with undoing(written) as originals:
        call()
        changes = []
        for tensor, original in zip(written, originals, strict=True):
            positions = (tensor != original).flatten().nonzero()[:, 0]
            changes.append(_Change(positions, tensor.take(positions)))
        return changes


def _differs(before: Tensor, expected: _Change, actual: _Change, *nudged: _Change) -> bool:
    if all(map(torch.equal, expected, actual)):
        return False
    positions = torch.cat([each.positions for each in (expected, actual, *nudged)]).unique()
    right, given = expected.at(positions, before), actual.at(positions, before)
    allowed = _ROUNDING * right.abs()
    if nudged:
        moves = torch.stack([(each.at(positions, before) - right).abs() for each in nudged])
        allowed = allowed + _SENSITIVITY_MARGIN * moves.nan_to_num(0.0).amax(0)
    # Where eager code is not finite either, the run is about to end.
    error = (given - right).abs().nan_to_num(torch.inf, torch.inf)
    excess = (error - allowed).nan_to_num(0.0, torch.inf).clamp(min=0)
    change = (right - before.take(positions).to(right)).abs().nan_to_num(0.0, 0.0)
    return bool(excess.norm() > _TOLERANCE * change.norm())


def _changes_when_nudged(eager: Call, written: Sequence[Tensor]) -> Iterator[list[_Change]]:
    for seed in range(_NUDGED_PAIRS):
        for sign in (1, -1):
            yield _changes(functools.partial(_Nudges(seed, sign).run, eager), written)


class _Nudges(OperatorMode):
    """Moves each operator's results by a little, at random."""

    def __init__(self, seed: int, sign: int) -> None:
        super().__init__()
        self._seeds, self._sign = itertools.count(seed, _NUDGED_PAIRS), sign

    def run(self, call: Call) -> None:
        with self:
            call()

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
