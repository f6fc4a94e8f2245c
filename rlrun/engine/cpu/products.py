"""Matrix products as direct calls to the BLAS library that torch has loaded.

Through torch, a small product spends longer in the dispatcher than in the arithmetic.
"""

import torch
from torch import Tensor

# BLAS is column-major, so it is asked for the transposed result: right^T left^T.
SOURCE = """
extern "C" void sgemm_(char*, char*, int*, int*, int*, float*, float*, int*, float*, int*, float*,
                       float*, int*);
struct Matrices { float* data; long batch_stride; char order; int stride; };
static void multiply(int batch, int rows, int columns, int depth,
                     Matrices out, Matrices left, Matrices right) {
    float one = 1, zero = 0;
    auto product = [&](int i) {
        sgemm_(&right.order, &left.order, &columns, &rows, &depth, &one,
               right.data + i * right.batch_stride, &right.stride,
               left.data + i * left.batch_stride, &left.stride, &zero,
               out.data + i * out.batch_stride, &out.stride);
    };
    if (batch == 1) return product(0);
    #pragma omp parallel for
    for (int i = 0; i < batch; i++) product(i);
}
"""


def product_code(out: Tensor, left: Tensor, right: Tensor) -> str | None:
    """The call for a `mm` or `bmm`, with `{}` for each address, or None if BLAS cannot make it."""
    layouts = [_layout(each) for each in (out, left, right)]
    if out.dtype != torch.float32 or not out.is_contiguous() or None in layouts:
        return None
    *batch, rows, columns = out.shape
    operands = ", ".join(f"Matrices{{{{(float*){{}}, {layout}}}}}" for layout in layouts)
    return f"multiply({batch[0] if batch else 1}, {rows}, {columns}, {left.shape[-1]}, {operands});"


def _layout(matrices: Tensor) -> str | None:
    sides, strides = matrices.shape[-2:], matrices.stride()[-2:]
    batch_stride = matrices.stride(0) if matrices.dim() == 3 else 0
    for order, outer, inner in (("N", 0, 1), ("T", 1, 0)):
        # The stride of a side of length 1 means nothing.
        stride = strides[outer] if sides[outer] > 1 else sides[inner]
        if (sides[inner] == 1 or strides[inner] == 1) and stride >= sides[inner] > 0:
            return f"{batch_stride}, '{order}', {stride}"
    return None
