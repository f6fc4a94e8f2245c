"""Generalized advantage estimation (Schulman et al. 2016)."""

import torch
from torch import Tensor

from rlrun.core.ranks import Ranks


def gae(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float | Tensor,
    gae_lambda: float | Tensor,
) -> Tensor:
    """The advantages. All tensors are [steps, envs], and the flags are boolean.

    `next_values[t]` is the value of the observation that step t produced, before any reset, so a
    time-out bootstraps from the true final observation.
    """
    advantages = rewards + gamma * torch.where(terminated, 0.0, next_values) - values
    carry = (~(terminated | truncated)).to(advantages.dtype) * (gamma * gae_lambda)
    # A[t] = delta[t] + carry[t] * A[t + 1], solved by doubling how far each row has looked ahead:
    # log2(steps) rounds in place of a loop over the steps.
    reach = 1
    while reach < len(advantages):
        advantages = advantages + carry * _ahead(advantages, reach)
        carry = carry * _ahead(carry, reach)
        reach *= 2
    return advantages


def _ahead(values: Tensor, steps: int) -> Tensor:
    """Row t of the result is row t + `steps` of `values`, or 0 past the end."""
    return torch.cat([values[steps:], torch.zeros_like(values[:steps])])


def normalized(advantages: Tensor, ranks: Ranks) -> Tensor:
    """Advantages with mean 0 and unbiased standard deviation 1 over all ranks' rollouts."""
    count = advantages.numel() * ranks.size
    centred = advantages - ranks.all_reduce_(advantages.sum()) / count
    variance = ranks.all_reduce_(centred.square().sum()) / (count - 1)
    return centred / (variance.sqrt() + 1e-8)
