"""The weights that a learner trains, and the policy run with them."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rlrun.algos.learner.minibatch import Minibatch
from rlrun.algos.rollouts import Decision
from rlrun.core.noise import Random
from rlrun.core.observations import MASK, Observations
from rlrun.core.tensors import Tensors, borrow
from rlrun.policy import Memory, Policy
from rlrun.policy.policy import HIDDEN
from rlrun.policy.weights import FlatModule, Weight, WeightLayout, joined


class Model(FlatModule):
    """The policy's weights, the `extra` ones and the action distribution's, as one flat tensor."""

    policy: Policy

    def __init__(
        self,
        policy: Policy,
        extra: Mapping[str, Weight] | None = None,
        initial_std: float = 0.6,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        borrow(self, policy=policy)
        for_training = joined(extra or {}, policy.head.weights(initial_std))
        self.layout = WeightLayout(joined(policy.layout.weights, for_training))
        parts = [policy.weights]
        if for_training:
            parts.append(WeightLayout(for_training).initial(generator or torch.Generator()))
        self.weights = nn.Buffer(torch.cat([part.to(policy.weights) for part in parts]))
        self.views = self.layout.views(self.weights)
        policy.exploration = {name: self.views[name] for name in policy.head.weights(initial_std)}

    def act(self, obs: Observations, memory: Memory, random: Random) -> Decision:
        """Sample from the policy, and store what `outputs` needs to run it again."""
        policy, weights = self.policy, self.views
        stored = policy.inputs(obs, memory) | {key: memory[key] for key in {HIDDEN} & memory.keys()}
        outputs, hidden = policy.outputs(weights, stored, memory)
        choice = policy.head.sample(outputs, weights, random)
        return Decision(choice, policy.remember(memory, obs, choice, hidden), stored)

    def outputs(self, weights: Tensors, batch: Minibatch, features: Tensor | None = None) -> Tensor:
        """The actor's outputs for a minibatch, or for other `features` in place of its own."""
        features = self.policy.features(weights, batch) if features is None else features
        outputs = self.policy.actor.unroll(weights, features, *batch.recurrence(HIDDEN))
        return self.policy.head.masked(outputs, batch[MASK] if self.policy.is_masked else None)

    def publish(self) -> None:
        """Copy the trained weights into the policy."""
        self.policy.weights.copy_(self.weights[: self.policy.layout.size])
