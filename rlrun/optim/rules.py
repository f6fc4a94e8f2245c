"""The update rules as pure functions, shared by the trainer and the public classes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Number = float | Tensor


class AdamState(NamedTuple):
    """Two running averages, and the same two of a constant 1, which correct for their zero start.

    Those equal 1 - beta^t, but a power would be compiled into the loop over the weights.
    """

    mean: Tensor
    square: Tensor
    mean_of_one: Tensor
    square_of_one: Tensor

    @classmethod
    def zeros(cls, like: Tensor) -> "AdamState":
        scalar = torch.zeros((), device=like.device)
        return cls(torch.zeros_like(like), torch.zeros_like(like), scalar, scalar)


def adam_direction(
    gradient: Tensor, state: AdamState, beta1: Number, beta2: Number, eps: Number
) -> tuple[Tensor, AdamState]:
    """Adam's bias-corrected m / (sqrt(v) + eps), and the state after this gradient."""
    rate1, rate2 = 1 - beta1, 1 - beta2
    state = AdamState(
        beta1 * state.mean + rate1 * gradient,
        beta2 * state.square + rate2 * gradient * gradient,
        beta1 * state.mean_of_one + rate1,
        beta2 * state.square_of_one + rate2,
    )
    scale = (state.square / state.square_of_one).sqrt() + eps
    return state.mean / state.mean_of_one / scale, state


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
