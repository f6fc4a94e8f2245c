"""Turns what a task's eager code would raise into a number that the host reads afterwards.

In compiled code, a bad index or an integer division by zero can end the process, or ruin a GPU's
context. And a check that stops to look at a value cannot be captured.
"""

import traceback
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.precision import is_exact

aten = torch.ops.aten
NO_FAULT = 2**31 - 1
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
_DIVISIONS = ("floor_divide", "remainder", "fmod")


class FaultGuard(OperatorMode):
    """`fault` is the lowest index in `messages` of any fault so far, or else `NO_FAULT`."""

    def __init__(self) -> None:
        super().__init__()
        self.fault: Tensor | None = None
        self.messages: list[str] = []

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not is_exact():
            return operator(*args, **kwargs)
        if operator.overloadpacket is aten._assert_async:
            return self._note(args[0] == 0, "An assertion failed")
        if operator.overloadpacket is aten._linalg_check_errors:
            return self._note(args[0] != 0, "A matrix could not be factored")
        if _raises_on_zero_divisor(operator, args, kwargs):
            dividend, divisor = args
            is_zero = divisor == 0
            self._note(is_zero, "An integer was divided by zero")
            return operator(dividend, divisor.masked_fill(is_zero, 1), **kwargs)
        return operator(*self._with_safe_indices(operator, list(args)), **kwargs)

    def _with_safe_indices(self, operator: Any, args: list[Any]) -> list[Any]:
        kind, names = operator.overloadpacket, [each.name for each in operator._schema.arguments]
        if kind in (aten.index, aten.index_put, aten.index_put_):
            sizes, args[1] = list(args[0].shape), list(args[1])
            for position, index in enumerate(args[1]):
                is_mask = index is not None and index.dtype == torch.bool
                if index is not None and not is_mask:
                    args[1][position] = self._clamped(index, -sizes[0], sizes[0])
                del sizes[: index.dim() if is_mask else 1]
        elif kind in (aten.take, aten.put, aten.put_):
            args[1] = self._clamped(args[1], -args[0].numel(), args[0].numel())
        elif kind is aten.embedding:
            args[1] = self._clamped(args[1], 0, len(args[0]))
        elif kind is aten.nll_loss_forward:
            scores, classes, _, _, ignored = args
            counts = classes != ignored
            args[1] = self._clamped(classes * counts, 0, scores.shape[-1]).where(counts, classes)
        elif names[1:3] == ["dim", "index"] and isinstance(args[2], Tensor) and args[0].dim():
            size = args[0].shape[args[1]]  # of gather, scatter, index_select and their kin
            counts_from_end = kind in (aten.index_fill, aten.index_fill_)
            args[2] = self._clamped(args[2], -size if counts_from_end else 0, size)
        return args

    def _clamped(self, index: Tensor, lowest: int, size: int) -> Tensor:
        clamped = index.clamp(lowest, size - 1)
        self._note(clamped != index, "An index was out of range")
        return clamped

    def _note(self, is_faulty: Tensor, problem: str) -> None:
        frame = next(
            frame
            for frame in reversed(traceback.extract_stack())
            if not frame.filename.startswith(_LIBRARIES)
        )
        message = f"{problem} at {frame.filename}:{frame.lineno} ({frame.line})."
        if message not in self.messages:
            self.messages.append(message)
        if self.fault is None:
            self.fault = torch.full((), NO_FAULT, device=is_faulty.device)
        # Inductor expands each use anew, so a second use of `fault` would double its time per note.
        noted = torch.where(is_faulty.any(), self.messages.index(message), NO_FAULT)
        self.fault.copy_(torch.minimum(self.fault, noted))


def _raises_on_zero_divisor(operator: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Only integer division raises, and only on a CPU."""
    name = operator.overloadpacket.__name__.removesuffix("_")
    if name not in _DIVISIONS and not kwargs.get("rounding_mode"):
        return False
    has_real = any(
        each.is_floating_point() if isinstance(each, Tensor) else isinstance(each, float)
        for each in args
    )
    return isinstance(args[1], Tensor) and args[1].is_cpu and not has_real
