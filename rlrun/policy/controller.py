"""A trained policy as users call it: one observation in, one action out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.spaces import Leaf
from rlrun.errors import UsageError
from rlrun.policy.policy import Memory, Policy


class Controller:
    """Deterministic, with frozen statistics. It adds none of the latency that training had."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._weights = policy.deployed_weights()
        self._memory: Memory | None = None

    def reset(self) -> None:
        """Forget the last episode. The next observation is the first of a new one."""
        self._memory = None

    @torch.inference_mode()
    def __call__(self, observation: Any) -> Any:
        """What `env.step` takes, for an observation as `env.step` returned it.

        The env is the one that was scored: with the run's `env.wrappers`, and no train wrappers.
        """
        obs_layout, action_layout = self.policy.obs_layout, self.policy.head.action_layout
        try:
            parts = list(
                map(_as_batch, obs_layout.space.leaves, obs_layout.space.split(observation))
            )
        except ValueError as error:
            raise UsageError(str(error)) from None
        obs = obs_layout.encode(parts)
        memory = self.policy.fresh_memory(obs) if self._memory is None else self._memory
        action, self._memory = self.policy.forward(obs, memory, self._weights)
        return action_layout.space.row_as_sample(
            [part.numpy() for part in action_layout.decode(action)], 0
        )


def _as_batch(leaf: Leaf, part: Any) -> Tensor:
    array = leaf.fitted(part)[None].astype(leaf.wire_dtype, order="C")
    if leaf.wire_dtype == "float32" and not np.isfinite(array).all():
        raise ValueError(f"the observation holds a value that is not finite: {part}")
    return torch.from_numpy(array)
