"""Keeps a task's indices in range in compiled code, and remembers which one was not.

Left to itself, a bad index aborts the process if it occurs in a thread, and ruins a GPU's context.
"""

import traceback
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.precision import is_exact

aten = torch.ops.aten
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


class IndexGuard(OperatorMode):
    """`fault` stays 0 until an index is out of range, and then counts into `places` from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.fault: Tensor | None = None
        self.places: list[str] = []

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if is_exact():
            args = self._with_safe_indices(operator, list(args))
        return operator(*args, **kwargs)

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
        elif names[1:3] == ["dim", "index"] and isinstance(args[2], Tensor) and args[0].dim():
            size = args[0].shape[args[1]]  # of gather, scatter, index_select and their kin
            counts_from_end = kind in (aten.index_fill, aten.index_fill_)
            args[2] = self._clamped(args[2], -size if counts_from_end else 0, size)
        return args

    def _clamped(self, index: Tensor, lowest: int, size: int) -> Tensor:
        frame = next(
            frame
            for frame in reversed(traceback.extract_stack())
            if not frame.filename.startswith(_LIBRARIES)
        )
        place = f"{frame.filename}:{frame.lineno} ({frame.line})"
        if place not in self.places:
            self.places.append(place)
        if self.fault is None:
            self.fault = torch.zeros((), dtype=torch.int32, device=index.device)
        clamped = index.clamp(lowest, size - 1)
        is_first = (clamped != index).any() & (self.fault == 0)
        self.fault.masked_fill_(is_first, self.places.index(place) + 1)
        return clamped
