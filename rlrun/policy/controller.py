"""A trained policy as users call it: one observation in, one action out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.masks import flat_mask
from rlrun.core.noise import Random
from rlrun.core.observations import MASK, Observations
from rlrun.core.spaces import ACTION_MASK, Leaf
from rlrun.errors import UsageError
from rlrun.policy.policy import Memory, Policy


class Controller:
    """Has frozen statistics, and adds none of the latency that training had.

    It is deterministic unless it `samples`. Then `seed` makes its draws repeatable.
    """

    def __init__(self, policy: Policy, seed: int | None = None) -> None:
        self.policy = policy
        self._weights = policy.deployed_weights()
        self._memory: Memory | None = None
        self._random = _NumpyRandom(seed) if policy.samples else None

    @property
    def samples(self) -> bool:
        return self.policy.samples

    def reset(self) -> None:
        """Forget the last episode. The next observation is the first of a new one."""
        self._memory = None

    @torch.inference_mode()
    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """What `env.step` takes, for an observation as `env.step` returned it.

        The env is the one that was scored: with the run's `env.wrappers`, and no train wrappers.
        A policy that was trained with a mask needs it, unless it is part of the observation.
        """
        obs_layout, action_layout = self.policy.obs_layout, self.policy.head.action_layout
        try:
            parts = list(
                map(_as_batch, obs_layout.space.leaves, obs_layout.space.split(observation))
            )
            obs = obs_layout.encode(parts) | self._mask(observation, action_mask)
        except ValueError as error:
            raise UsageError(str(error)) from None
        memory = self.policy.fresh_memory(obs) if self._memory is None else self._memory
        action, self._memory = self.policy.forward(obs, memory, self._weights, self._random)
        return action_layout.space.row_as_sample(
            [part.numpy() for part in action_layout.decode(action)], 0
        )

    def _mask(self, observation: Any, given: Any) -> Observations:
        action_layout = self.policy.head.action_layout
        source = action_layout.space.mask
        if source is None:
            if given is not None:
                raise ValueError("this policy was trained without an action mask, and takes none")
            return {}
        if given is None and source == "observation":
            given = observation.get(ACTION_MASK)
        if given is None:
            example = "env.action_masks()" if source == "method" else f'{source}["{ACTION_MASK}"]'
            raise ValueError(
                f"this policy needs its action mask: policy(observation, action_mask={example})"
            )
        mask = torch.from_numpy(flat_mask(given, action_layout.space))[None]
        if action_layout.has_no_choice(mask):
            raise ValueError("the action mask allows no action")
        return {MASK: mask}


class _NumpyRandom(Random):
    def __init__(self, seed: int | None) -> None:
        self._generator = np.random.default_rng(seed)

    def standard(self, kind: str, shape: tuple[int, ...]) -> Tensor:
        draw = self._generator.random if kind == "uniform" else self._generator.standard_normal
        return torch.from_numpy(draw((1, *shape), np.float32))


def _as_batch(leaf: Leaf, part: Any) -> Tensor:
    array = leaf.fitted(part)[None].astype(leaf.wire_dtype, order="C")
    if leaf.wire_dtype == "float32" and not np.isfinite(array).all():
        raise ValueError(f"the observation holds a value that is not finite: {part}")
    return torch.from_numpy(array)
