"""The networks that actors and critics are made of."""

import itertools
import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from rlrun.config.policy import CnnConfig, GruConfig, LayeredConfig, LinearPolicyConfig
from rlrun.core.spaces import Leaf
from rlrun.core.tensors import Tensors
from rlrun.policy.layers import ACTIVATIONS, HIDDEN_GAIN, Convolution, Dense, GruCell
from rlrun.policy.weights import Weight


class Network(ABC):
    """A function of named weights. They are one set, or a set for each row of the input."""

    weights: dict[str, Weight]
    activations: int  # that one row's pass produces, for estimates of memory
    memory = 0  # the width of its recurrent state

    @abstractmethod
    def __call__(
        self, weights: Tensors, x: Tensor, hidden: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """One step: the output for [envs, inputs], and the next recurrent state if there is one."""

    def unroll(
        self, weights: Tensors, x: Tensor, hidden: Tensor | None, done: Tensor | None
    ) -> Tensor:
        """The outputs for sequences, given as [steps * sequences, inputs] with time outermost.

        `hidden` is each sequence's first state, and `done` ([steps, sequences]) clears it.
        """
        return self(weights, x)[0]

    def weights_with_output_gain(self, gain: float) -> dict[str, Weight]:
        """With the output layer starting at this size, if the network has one that rlrun made."""
        return self.weights


class LayeredNetwork(Network):
    """An optional GRU, any hidden layers, and a linear output."""

    def __init__(
        self, name: str, config: LayeredConfig | LinearPolicyConfig, inputs: int, outputs: int
    ) -> None:
        self.cell = None
        if isinstance(config, GruConfig):
            self.cell = GruCell(f"{name}.gru", inputs, config.memory)
            inputs = self.memory = config.memory
        if isinstance(config, LayeredConfig):
            widths, bias = [inputs, *config.hidden], True
            self._activation = ACTIVATIONS[config.activation]
        else:
            widths, bias = [inputs], config.bias
        self._hidden = [
            Dense(f"{name}.{index}", narrow, wide, HIDDEN_GAIN)
            for index, (narrow, wide) in enumerate(itertools.pairwise(widths))
        ]
        self.output = Dense(f"{name}.output", widths[-1], outputs, 1.0, bias)
        self.activations = sum(widths[1:]) + outputs + (8 * self.cell.width if self.cell else 0)
        self.weights = {}
        for layer in (self.cell, *self._hidden, self.output):
            self.weights |= layer.weights if layer else {}

    def __call__(
        self, weights: Tensors, x: Tensor, hidden: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        if weights[self.output.matrix].dtype != x.dtype:  # see Policy.deployed_weights
            output, hidden = self(weights, x.double(), None if hidden is None else hidden.double())
            return output.float(), None if hidden is None else hidden.float()
        if self.cell:
            if hidden is None:
                raise ValueError("a GRU needs its state. In a loss, call self.model.outputs")
            x = hidden = self.cell(weights, self.cell.project(weights, x), hidden)
        return self._feed_forward(weights, x), hidden

    def unroll(
        self, weights: Tensors, x: Tensor, hidden: Tensor | None, done: Tensor | None
    ) -> Tensor:
        if self.cell:
            assert hidden is not None and done is not None
            states = []
            inputs = self.cell.project(weights, x).unflatten(0, done.shape)
            for projected, ended in zip(inputs, done, strict=True):
                states.append(self.cell(weights, projected, hidden))
                hidden = torch.where(ended.unsqueeze(1), 0.0, states[-1])
            x = torch.cat(states)
        return self._feed_forward(weights, x)

    def weights_with_output_gain(self, gain: float) -> dict[str, Weight]:
        matrix = self.output.matrix
        return self.weights | {matrix: self.weights[matrix]._replace(gain=gain)}

    def _feed_forward(self, weights: Tensors, x: Tensor) -> Tensor:
        for layer in self._hidden:
            x = self._activation(layer(weights, x))
        return self.output(weights, x)


class ImageEncoder:
    """Convolutions and a dense layer that turn an image into features."""

    def __init__(
        self, name: str, config: CnnConfig, leaf: Leaf, shape: tuple[int, int, int]
    ) -> None:
        (self._darkest,), (self._brightest,) = leaf.low, leaf.high
        self.width = config.features
        self.weights: dict[str, Weight] = {}
        self.activations = math.prod(shape)  # per image, for estimates of memory
        self._convolutions = []
        for index, channels in enumerate(config.channels):
            convolution = Convolution(f"{name}.{index}", shape, channels)
            self._convolutions.append(convolution)
            self.weights |= convolution.weights
            shape = convolution.output_shape
            self.activations += math.prod(shape)
        self._dense = Dense(f"{name}.output", math.prod(shape), self.width, HIDDEN_GAIN)
        self.weights |= self._dense.weights

    def __call__(self, weights: Tensors, image: Tensor) -> Tensor:
        x = (image.float() - self._darkest) / (self._brightest - self._darkest)
        for convolution in self._convolutions:
            x = convolution(weights, x).relu()
        return self._dense(weights, x.flatten(1)).relu()
