"""Layers as functions of named weights.

Weights are either shared by all rows of the input, or have a leading dimension that gives each
row its own, as in an ARS population.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rlrun.core.tensors import Tensors
from rlrun.policy.weights import Weight

HIDDEN_GAIN = math.sqrt(2)


def _elu(x: Tensor) -> Tensor:
    if x.dtype == torch.float64:  # ONNX Runtime has no Elu for it
        return torch.where(x > 0, x, x.clamp(max=0).exp() - 1)
    return functional.elu(x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": _elu,
    "silu": functional.silu,
}


class Dense:
    def __init__(
        self, name: str, inputs: int, outputs: int, gain: float, bias: bool = True
    ) -> None:
        self.matrix, self._bias = f"{name}.weight", f"{name}.bias" if bias else None
        self.weights = {self.matrix: Weight((outputs, inputs), gain)}
        if self._bias:
            self.weights[self._bias] = Weight((outputs,))

    def __call__(self, weights: Tensors, x: Tensor) -> Tensor:
        matrix = weights[self.matrix]
        is_shared = matrix.dim() == 2
        y = functional.linear(x, matrix) if is_shared else (matrix * x.unsqueeze(1)).sum(2)
        # Added apart from the product, the bias compiles into the activation's loop for free.
        return y + weights[self._bias] if self._bias else y


class Convolution:
    """Shrinks large images quickly: on 84 x 84, three in a row are the network of Mnih et al."""

    def __init__(self, name: str, shape: tuple[int, int, int], channels: int) -> None:
        side = min(shape[1:])
        kernel, self._stride = (8, 4) if side >= 48 else (4, 2) if side >= 12 else (min(3, side), 1)
        height, width = ((length - kernel) // self._stride + 1 for length in shape[1:])
        self.output_shape = (channels, height, width)
        self._kernel, self._bias = f"{name}.weight", f"{name}.bias"
        self.weights = {
            self._kernel: Weight((channels, shape[0], kernel, kernel), HIDDEN_GAIN),
            self._bias: Weight((channels,)),
        }

    def __call__(self, weights: Tensors, x: Tensor) -> Tensor:
        kernel, bias = weights[self._kernel], weights[self._bias]
        if kernel.dim() == 4:
            return functional.conv2d(x, kernel, bias, self._stride)
        stacked = x.flatten(0, 1).unsqueeze(0)
        y = functional.conv2d(
            stacked, kernel.flatten(0, 1), bias.flatten(), self._stride, groups=len(x)
        )
        return y.reshape(len(x), *self.output_shape)


class GruCell:
    """torch's GRU equations, from plain operators, which compile and export exactly."""

    def __init__(self, name: str, inputs: int, width: int) -> None:
        self.width = width
        self.project = Dense(f"{name}.input", inputs, 3 * width, gain=1.0)
        self._recur = Dense(f"{name}.hidden", width, 3 * width, gain=1.0)
        self.weights = self.project.weights | self._recur.weights

    def __call__(self, weights: Tensors, projected: Tensor, hidden: Tensor) -> Tensor:
        """The next state, from an input that has been through `project`."""
        input_reset, input_keep, input_new = projected.chunk(3, dim=-1)
        own_reset, own_keep, own_new = self._recur(weights, hidden).chunk(3, dim=-1)
        candidate = (input_new + _sigmoid(input_reset + own_reset) * own_new).tanh()
        return candidate + _sigmoid(input_keep + own_keep) * (hidden - candidate)


def _sigmoid(x: Tensor) -> Tensor:
    return 0.5 + 0.5 * (0.5 * x).tanh()  # this form gets the compiled path's fast tanh
