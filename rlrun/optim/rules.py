"""The update rules as pure functions, shared by the trainer and the public classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Number = float | Tensor


class AdamState(NamedTuple):
    mean: Tensor
    square: Tensor
    updates: Tensor


def adam_direction(
    gradient: Tensor, state: AdamState, beta1: Number, beta2: Number, eps: Number
) -> tuple[Tensor, AdamState]:
    """Adam's bias-corrected m / (sqrt(v) + eps), and the state after this gradient."""
    count = state.updates + 1
    mean = beta1 * state.mean + (1 - beta1) * gradient
    square = beta2 * state.square + (1 - beta2) * gradient * gradient
    scale = (square / (1 - beta2**count)).sqrt() + eps
    return mean / (1 - beta1**count) / scale, AdamState(mean, square, count)


def descend(
    weights: Tensor,
    direction: Tensor,
    lr: Number,
    weight_decay: Number,
    tensors: Sequence[tuple[int, bool]] = (),
) -> Tensor:
    """Decay flat `weights`, then move them against `direction`.

    For LAMB, `tensors` lists the size of each tensor in `weights` and whether its step is scaled
    by the trust ratio |w| / |u|. As in Keras, the decay comes first and stays outside the ratio.
    """
    weights = weights * (1 - lr * weight_decay)
    if tensors:
        sizes, adapted = zip(*tensors, strict=True)
        parts = zip(weights.split(sizes), direction.split(sizes), adapted, strict=True)
        direction = torch.cat([u * _trust_ratio(w, u) if adapt else u for w, u, adapt in parts])
    return weights - lr * direction


def _trust_ratio(weight: Tensor, direction: Tensor) -> Tensor:
    weight_norm, direction_norm = map(torch.linalg.vector_norm, (weight, direction))
    return torch.where((weight_norm > 0) & (direction_norm > 0), weight_norm / direction_norm, 1.0)


def clip_factor(norm: Tensor, limit: Number) -> Tensor:
    """What a gradient of this norm is multiplied by to bring its norm within `limit`."""
    return limit / norm.clamp(min=limit)
