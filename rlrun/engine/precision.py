"""Lets the networks' products round coarsely, while physics and statistics stay as written."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from rlrun.engine.dispatch import OperatorMode

Precision = Literal["float32", "tf32", "bfloat16"]

aten = torch.ops.aten
_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
_CONVOLUTIONS = {aten.convolution, aten.convolution_backward}
# Tensor cores work on tiles this wide. A thinner product would only pay for its conversions.
_THINNEST_BFLOAT16_SIDE = 16

_is_exact = ContextVar("is_exact", default=False)


class exact_arithmetic:
    """The operators in this block are a task's or a statistic's: no engine approximates them."""

    # An eager step enters it several times, and a class is three times as quick as a generator.
    def __enter__(self) -> None:
        self._token = _is_exact.set(True)

    def __exit__(self, *_: object) -> None:
        _is_exact.reset(self._token)


def is_exact() -> bool:
    return _is_exact.get()


def is_coarse_product(operator: Any) -> bool:
    """Whether a call of this operator, made now, may round to TF32 or to bfloat16."""
    is_product = operator.overloadpacket in _PRODUCTS | _CONVOLUTIONS
    return is_product and torch.backends.cuda.matmul.fp32_precision == "tf32" and not is_exact()


@contextlib.contextmanager
def allowing_tf32(allowed: bool) -> Iterator[None]:
    """cuBLAS and cuDNN read these switches whenever a kernel is launched or captured."""
    backends: Any = torch.backends
    matmul, cudnn = backends.cuda.matmul, backends.cudnn

    def switch(products: str, convolutions: str, recurrences: str) -> None:
        # torch has an old and a new set. The old one raises if it is read while they disagree.
        matmul.allow_tf32, cudnn.allow_tf32 = products == "tf32", convolutions == "tf32"
        matmul.fp32_precision = products
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = convolutions, recurrences

    previous = [each.fp32_precision for each in (matmul, cudnn.conv, cudnn.rnn)]
    switch(*["tf32" if allowed else "ieee"] * 3)
    try:
        yield
    finally:
        switch(*previous)


class CoarseProducts(OperatorMode):
    """Casts the operands of float32 products, and their results back. TF32 is on meanwhile."""

    def __init__(self, precision: Precision) -> None:
        super().__init__()
        self._precision = precision

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        dtype = self._operand_type(operator.overloadpacket, args)
        if dtype is None or operator._schema.is_mutable:
            return operator(*args, **kwargs)
        result = operator(*tree_map_only(Tensor, lambda each: each.to(dtype), args), **kwargs)
        return tree_map_only(Tensor, Tensor.float, result)

    def _operand_type(self, kind: Any, args: Any) -> torch.dtype | None:
        if kind not in _PRODUCTS and kind not in _CONVOLUTIONS:
            return None
        operands = [each for each in tree_leaves(args) if isinstance(each, Tensor)]
        if operands[0].dtype != torch.float32:
            return None
        if is_exact():
            return torch.float64  # the only way past TF32, whose switch is for the whole process
        sides = [side for matrix in operands[-2:] for side in matrix.shape[-2:]]
        is_wide = kind in _CONVOLUTIONS or min(sides) >= _THINNEST_BFLOAT16_SIDE
        return torch.bfloat16 if self._precision == "bfloat16" and is_wide else None
