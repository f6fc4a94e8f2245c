"""Runs a recorded program, for a graph to capture or for the compiler to trace."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from rlrun.engine.recording import Call, Program, Slot

Rewrites = dict[Any, Callable[..., Any]]  # what to call in place of some operators

aten = torch.ops.aten
# A replay has no autograd to detach from, and must not write to a literal that it keeps.
_ALWAYS: Rewrites = {
    aten.detach.default: aten.alias.default,
    aten.lift_fresh.default: aten.clone.default,
}


class Replay:
    """`rewrites` may approximate, so they apply only to the calls that allow it.

    A capture calls it hundreds of times, so all that can be worked out once is.
    """

    def __init__(self, program: Program, rewrites: Rewrites | None = None) -> None:
        self._inputs = [described.slot for described in program.inputs]
        self._calls: list[tuple[Callable[..., Any], Call[Slot], set[Slot]]] = []
        approximate, used_later = _ALWAYS | (rewrites or {}), set[Slot]()
        for call in reversed(program.calls):
            function = operator.attrgetter(call.operator)(torch.ops)
            function = (_ALWAYS if call.is_exact else approximate).get(function, function)
            leaves = tree_leaves((call.results, call.args, call.kwargs))
            used_last = {leaf for leaf in leaves if isinstance(leaf, Slot)} - used_later
            used_later |= used_last
            self._calls.append((function, call, used_last))
        self._calls.reverse()

    def __call__(self, tensors: Sequence[Tensor]) -> None:
        values: dict[Slot | None, Tensor] = dict(zip(self._inputs, tensors, strict=True))

        def filled(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(filled, value))
            return values[value] if isinstance(value, Slot) else value

        for function, call, used_last in self._calls:
            kwargs = {name: filled(value) for name, value in call.kwargs.items()}
            result = function(*filled(call.args), **kwargs)
            results = [result] if isinstance(result, Tensor) else tree_leaves(result)
            values.update(zip(call.results, results, strict=True))
            for slot in used_last:
                del values[slot]


def replay(program: Program, tensors: Sequence[Tensor], rewrites: Rewrites | None = None) -> None:
    Replay(program, rewrites)(tensors)


def as_graph(program: Program, tensors: Sequence[Tensor], rewrites: Rewrites) -> GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx  # a slow import, needed only to build

    def run(*inputs: Tensor) -> tuple[()]:
        replay(program, inputs, rewrites)
        return ()

    with torch.no_grad():
        divisions = {aten.floor_divide.default: _floor_divide, aten.div.Tensor_mode: _floor_divide}
        return make_fx(run, divisions, tracing_mode="fake")(*tensors)


def _floor_divide(a: Any, b: Any, rounding_mode: str | None = "floor") -> Any:
    """Inductor floors the rounded quotient, so its 1.0 // 0.1 is 10, where eager code's is 9."""
    dtype = torch.result_type(a, b)
    if rounding_mode != "floor" or not dtype.is_floating_point:
        return NotImplemented
    a = a if isinstance(a, Tensor) else torch.full_like(b, a, dtype=dtype)
    quotient, rest = a / b, a.fmod(b)
    floor = ((a - rest) / b).round() - (rest.sign() * b < 0).to(dtype)
    return floor.where(quotient.isfinite(), quotient)
