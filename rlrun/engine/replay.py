"""Runs a recorded program, for a graph to capture or for the compiler to trace."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.recording import Program, Slot

Rewrites = dict[Any, Callable[..., Any]]  # what to call in place of some operators

aten = torch.ops.aten
# A replay has no autograd to detach from, and must not write to a literal that it keeps.
_ALWAYS: Rewrites = {
    aten.detach.default: aten.alias.default,
    aten.lift_fresh.default: aten.clone.default,
}


def replay(program: Program, tensors: Sequence[Tensor], rewrites: Rewrites | None = None) -> None:
    """`rewrites` may approximate, so they apply only to the calls that allow it."""
    values: dict[Slot | None, Tensor] = {
        described.slot: tensor for described, tensor in zip(program.inputs, tensors, strict=True)
    }
    approximate = _ALWAYS | (rewrites or {})
    last_uses = {
        slot: call
        for call in program.calls
        for slot in tree_leaves((call.results, call.args, call.kwargs))
        if isinstance(slot, Slot)
    }
    for call in program.calls:
        function = operator.attrgetter(call.operator)(torch.ops)
        function = (_ALWAYS if call.is_exact else approximate).get(function, function)
        args, kwargs = tree_map_only(Slot, values.__getitem__, (call.args, call.kwargs))
        values.update(zip(call.results, tree_leaves(function(*args, **kwargs)), strict=True))
        for slot in tree_leaves((call.results, call.args, call.kwargs)):
            if isinstance(slot, Slot) and last_uses[slot] is call:
                values.pop(slot, None)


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
