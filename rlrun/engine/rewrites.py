"""Equivalents of a few of the networks' operators that compile to faster code."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from rlrun.engine.replay import Rewrites

aten = torch.ops.aten

# A minimax fit of tanh(x) / x on [0, 9] by a ratio of polynomials in x^2, highest power first.
_TANH_NUMERATOR = (1.34198278e-08, 2.06612667e-05, 0.00349899632, 0.133839805, 1.0)
_TANH_DENOMINATOR = (7.80473174e-07, 0.000329103878, 0.0258902073, 0.46717302, 1.0)
_TANH_SATURATION = 9.0

_FEWEST_ROWS_PER_THREAD = 128
_DEEPEST_POINTWISE_PRODUCT = 8


def cpu_rewrites(threads: int) -> Rewrites:
    mm = functools.partial(_mm_by_rows, threads)

    def addmm(
        bias: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1
    ) -> Tensor:
        """As in `nn.Linear`. Added apart, the bias compiles into the next loop for free."""
        product = alpha * mm(left, right)
        return product + beta * bias if beta else product

    return {aten.tanh.default: _tanh, aten.mm.default: mm, aten.addmm.default: addmm}


def gpu_rewrites() -> Rewrites:
    return {aten.mm.default: _pointwise_if_shallow}


def rational_tanh(x: Tensor) -> Tensor:
    """tanh to within 5e-7, several times as fast as the maths library's."""
    x = x.clamp(-_TANH_SATURATION, _TANH_SATURATION)
    square = x * x
    return x * _polynomial(_TANH_NUMERATOR, square) / _polynomial(_TANH_DENOMINATOR, square)


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    from torch._inductor.inductor_prims import fma  # a slow import, needed only to build

    total, *rest = (torch.full_like(x, coefficient) for coefficient in coefficients)
    for coefficient in rest:
        total = fma(total, x, coefficient)
    return total


def _tanh(x: Tensor) -> Tensor:
    return rational_tanh(x) if x.dtype == torch.float32 else x.tanh()


def _mm_by_rows(threads: int, left: Tensor, right: Tensor) -> Tensor:
    """Gives each thread the same rows of the batch in every matrix product.

    Left alone, the BLAS library splits each product in its own way, and the activations cross
    between the cores' caches after every layer.
    """
    (rows, depth), columns = left.shape, right.shape[1]
    if depth > rows > columns:
        # MKL is several times slower on a tall result than on its transpose.
        return (right.T @ left.T).T.contiguous()
    most = min(threads, rows // _FEWEST_ROWS_PER_THREAD)
    shards = next((count for count in range(most, 1, -1) if rows % count == 0), 1)
    if shards == 1:
        return left @ right
    return (left.unflatten(0, (shards, -1)) @ right.expand(shards, -1, -1)).flatten(0, 1)


def _pointwise_if_shallow(left: Tensor, right: Tensor) -> Tensor:
    """A sum of a few terms fuses with its neighbours, where a product would be a launch.

    A weight's gradient sums over the whole batch, and is many times slower in this form.
    """
    if left.shape[1] > _DEEPEST_POINTWISE_PRODUCT:
        return left @ right
    return (left[:, :, None] * right).sum(1)
