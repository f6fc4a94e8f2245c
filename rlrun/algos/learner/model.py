"""The weights that a learner trains."""

from collections.abc import Mapping

import torch
from torch import nn

from rlrun.core.tensors import borrow
from rlrun.policy import Policy
from rlrun.policy.weights import Weight, WeightLayout


class Model(nn.Module):
    """The policy's weights, followed by any that only training needs, as one flat tensor."""

    policy: Policy

    def __init__(
        self,
        policy: Policy,
        extra: Mapping[str, Weight] | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        borrow(self, policy=policy)
        self.layout = WeightLayout({**policy.layout.weights, **(extra or {})})
        own = [WeightLayout(extra).initial(generator or torch.Generator())] if extra else []
        self.weights = nn.Buffer(
            torch.cat([each.to(policy.weights) for each in (policy.weights, *own)])
        )
        self.views = self.layout.views(self.weights)

    def publish(self) -> None:
        """Copy the trained weights into the policy."""
        self.policy.weights.copy_(self.weights[: self.policy.layout.size])
