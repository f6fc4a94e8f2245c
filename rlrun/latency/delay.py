"""The delay logic as pure functions, shared by `DelayBuffer` and the trainer.

A history is [envs, depth, ...], with the newest frame first.
"""

import torch
from torch import Tensor

from rlrun.core.tensors import per_row


def filled(frame: Tensor, depth: int) -> Tensor:
    """A history that has held `frame` for ever."""
    return frame.unsqueeze(1).expand(len(frame), depth, *frame.shape[1:])


def pushed(history: Tensor, frame: Tensor) -> Tensor:
    return torch.cat([frame.unsqueeze(1), history[:, :-1]], dim=1)


def frames_at(history: Tensor, lags: Tensor) -> Tensor:
    """Each env's frame from a whole number of steps ago."""
    index = per_row(lags, history).expand(len(history), 1, *history.shape[2:])
    return history.gather(1, index).squeeze(1)


def frames_between(history: Tensor, lags: Tensor, smooth: Tensor) -> Tensor:
    """Like `frames_at` for any lags. Columns that are `smooth` interpolate; the rest round up."""
    older = frames_at(history, lags.ceil().long())
    newer = frames_at(history, lags.floor().long())
    return torch.where(smooth, older + per_row(lags.ceil() - lags, older) * (newer - older), older)


def whole_between(low: int | Tensor, high: int | Tensor, uniform: Tensor) -> Tensor:
    """Whole numbers in [low, high], as floats, from uniform draws in [0, 1)."""
    return (low + (uniform * (high - low + 1)).floor()).clamp(max=high)


def takes_new_lag(
    count: Tensor, phase: Tensor, uniform: Tensor, hold_prob: float, update_period: int
) -> Tensor:
    """Which envs draw a lag, after `count` earlier turns since their reset."""
    changes = uniform >= hold_prob
    if update_period:
        changes = changes & ((count + phase) % update_period == 0)
    return changes | (count == 0)
