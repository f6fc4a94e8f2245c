"""Works out what a step costs from the operators that it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.step import Step

aten = torch.ops.aten

# In a population each env has its own weights, so every multiplication waits for memory.
_SLOWNESS_WITH_OWN_WEIGHTS = 10


@dataclass
class Cost:
    """Of one call."""

    operators: int = 0
    elements: float = 0  # that those write
    products: int = 0  # matrix products and convolutions
    multiplications: float = 0  # in those
    has_convolutions: bool = False
    has_backward_pass: bool = False
    # Those that threads could share out as lanes. It takes trials, so it is asked only if needed.
    separable_rows: Callable[[], int] = field(default=lambda: 0)


def measure(call: Callable[[], object]) -> Cost:
    with _Meter() as meter:
        call()
    return meter.cost


def measure_step(step: Step) -> Cost:
    """Runs the step once, or only its sample if it has one."""
    cost = measure(step.sample.call if step.sample else step.lanes[0])
    if step.sample:
        cost.elements /= step.sample.share
        cost.multiplications /= step.sample.share
        cost.separable_rows = step.sample.separable_rows
    return replace(cost, has_backward_pass=step.uses_autograd)


class _Meter(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.cost = Cost()

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result, cost, kind = operator(*args, **kwargs), self.cost, operator.overloadpacket
        cost.operators += 1
        if isinstance(result, Tensor) and not (operator.is_view or operator._schema.is_mutable):
            cost.elements += result.numel()
        if multiplications := _multiplications(kind, args, result):
            cost.products += 1
            cost.multiplications += multiplications
        cost.has_convolutions |= kind is aten.convolution
        return result


def _multiplications(kind: Any, args: Any, result: Any) -> int:
    if kind in (aten.mm, aten.addmm):
        return result.numel() * args[-1].shape[0]
    if kind in (aten.bmm, aten.baddbmm):
        return result.numel() * args[-1].shape[1]
    if kind is aten.convolution:
        return result.numel() * args[1].shape[1:].numel()
    if kind is aten.convolution_backward:
        return 2 * args[0].numel() * args[2].shape[1:].numel()
    is_population_layer = kind is aten.mul and result.dim() == 3 and _is_row_vector(args[1])
    return _SLOWNESS_WITH_OWN_WEIGHTS * result.numel() if is_population_layer else 0


def _is_row_vector(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() == 3 and value.shape[1] == 1
