"""From a network's outputs to actions.

An action space may mix continuous and discrete values, and the head has a distribution for each
kind. A choice has a column for every value: first the continuous ones, unclipped, then indices.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Random
from rlrun.core.tensors import Tensors, join_columns
from rlrun.policy.distributions import IMPOSSIBLE, Categorical, Distribution, Gaussian
from rlrun.policy.weights import Weight


class ActionHead(Distribution):
    def __init__(
        self, action_layout: ActionLayout, continuous: Callable[[int], Distribution] = Gaussian
    ) -> None:
        super().__init__(action_layout.width)
        self.action_layout = action_layout
        self.continuous = continuous(action_layout.box_width) if action_layout.box_width else None
        self.discrete = Categorical(action_layout.counts) if action_layout.counts else None
        self._parts = [part for part in (self.continuous, self.discrete) if part]
        self.outputs = sum(part.outputs for part in self._parts)
        self.feature_width = action_layout.box_width + (
            self.discrete.outputs if self.discrete else 0
        )
        self._reach = torch.where(action_layout.bounded, 1.0, 10.0)

    def weights(self, initial_std: float) -> dict[str, Weight]:
        return self.continuous.weights(initial_std) if self.continuous else {}

    def masked(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """The network's outputs, with no chance left for the actions that the mask rules out."""
        if mask is None:
            return outputs
        *continuous, logits = _split(outputs, [part.outputs for part in self._parts])
        allowed = self.action_layout.allowed(mask).flatten(1)
        return join_columns([*continuous, torch.where(allowed, logits, IMPOSSIBLE)])

    def mode(self, outputs: Tensor) -> Tensor:
        return join_columns([part.mode(own) for part, own in self._shares(outputs)])

    def sample(self, outputs: Tensor, weights: Tensors, random: Random) -> Tensor:
        shares = self._shares(outputs)
        return join_columns([part.sample(own, weights, random) for part, own in shares])

    def score(self, outputs: Tensor, weights: Tensors, choice: Tensor) -> tuple[Tensor, Tensor]:
        choices = _split(choice, [part.size for part in self._parts])
        scores = [
            part.score(own, weights, chosen)
            for (part, own), chosen in zip(self._shares(outputs), choices, strict=True)
        ]
        log_prob, entropy = (
            functools.reduce(torch.add, each) for each in zip(*scores, strict=True)
        )
        return log_prob, entropy

    def scalars(self, weights: Tensors) -> Tensors:
        return self.continuous.scalars(weights) if self.continuous else {}

    def action(self, choice: Tensor) -> Tensor:
        """The choice in the environment's units and within its bounds."""
        parts = _split(choice, [part.size for part in self._parts])
        if self.continuous:
            parts[0] = self.action_layout.scale(parts[0])
        return join_columns(parts)

    def features(self, choice: Tensor) -> Tensor:
        """The choice as `feature_width` inputs of a network, for the action history."""
        parts = _split(choice, [part.size for part in self._parts])
        if self.continuous:
            parts[0] = parts[0].clamp(-self._reach, self._reach)
        if self.discrete:
            parts[-1] = self.discrete.one_hot(parts[-1])
        return join_columns(parts)

    def _shares(self, outputs: Tensor) -> list[tuple[Distribution, Tensor]]:
        shares = _split(outputs, [part.outputs for part in self._parts])
        return list(zip(self._parts, shares, strict=True))


def _split(columns: Tensor, widths: Sequence[int]) -> list[Tensor]:
    return [columns] if len(widths) == 1 else [columns[:, : widths[0]], columns[:, widths[0] :]]
