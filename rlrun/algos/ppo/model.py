"""The policy together with what only PPO needs: a critic, and the weights of its exploration."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rlrun.algos.learner import Minibatch, Model
from rlrun.config.policy import LinearPolicyConfig, MlpConfig
from rlrun.core.observations import CRITIC, MASK, Observations
from rlrun.core.tensors import Tensors, cpu_copies, join_columns
from rlrun.policy import Memory, Policy, Weight
from rlrun.policy.policy import HIDDEN
from rlrun.policy.weights import joined

CRITIC_HIDDEN = "critic_hidden"


class Prediction(NamedTuple):
    """The networks' outputs for a minibatch, with a row per sample. Gradients flow through it."""

    outputs: Tensor  # the actor's, which are the means of Gaussian actions, or logits
    log_prob: Tensor  # of the choice that was made
    entropy: Tensor
    value: Tensor
    features: Tensor  # the actor's input
    weights: Tensors  # all of them, by name


def fresh_memory(policy: Policy, obs: Observations) -> Memory:
    """The policy's initial memory, plus the critic's recurrent state if it has one."""
    memory = policy.fresh_memory(obs)
    return memory | {CRITIC_HIDDEN: memory[HIDDEN]} if HIDDEN in memory else memory


class ActorCritic(Model):
    """The critic is a network of its own, of the actor's shape. They share any image encoders.

    It sees the actor's inputs, and `privileged_width` more values that the env keeps for it.
    """

    def __init__(
        self,
        policy: Policy,
        privileged_width: int,
        extra: Mapping[str, Weight],
        initial_std: float,
        generator: torch.Generator,
    ) -> None:
        # The return of even a linear controller is far from linear.
        shape = MlpConfig() if isinstance(policy.config, LinearPolicyConfig) else policy.config
        critic = policy.make_network("critic", shape, policy.feature_width + privileged_width, 1)
        super().__init__(policy, joined(critic.weights, extra), initial_std, generator)
        self.critic, self._privileged_width = critic, privileged_width
        self.critic_normalizer = policy.make_normalizer(
            [True] * privileged_width, may_keep_zero=False
        )

    def inputs(self, obs: Observations, memory: Memory) -> Tensors:
        """What the two networks are given: normalized, with any history and recurrent states."""
        inputs = self.policy.inputs(obs, memory)
        if self._privileged_width:
            normalizer = self.critic_normalizer
            inputs[CRITIC] = normalizer(obs[CRITIC]) if normalizer else obs[CRITIC]
        return inputs | {key: memory[key] for key in (HIDDEN, CRITIC_HIDDEN) if key in memory}

    def step(self, inputs: Tensors) -> tuple[Tensor, Tensor, Memory]:
        """The actor's outputs, the value, and the next recurrent states."""
        for_actor, for_critic = self._features(self.views, inputs)
        outputs, hidden = self.policy.actor(self.views, for_actor, inputs.get(HIDDEN))
        value, critic_hidden = self.critic(self.views, for_critic, inputs.get(CRITIC_HIDDEN))
        states = {HIDDEN: hidden, CRITIC_HIDDEN: critic_hidden}
        outputs = self.policy.head.masked(outputs, inputs.get(MASK))
        return outputs, value[:, 0], {key: each for key, each in states.items() if each is not None}

    def value(self, inputs: Tensors) -> Tensor:
        _, for_critic = self._features(self.views, inputs)
        return self.critic(self.views, for_critic, inputs.get(CRITIC_HIDDEN))[0][:, 0]

    def predict(self, weights: Tensors, batch: Minibatch) -> Prediction:
        for_actor, for_critic = self._features(weights, batch)
        outputs = self.outputs(weights, batch, for_actor)
        value = self.critic.unroll(weights, for_critic, *batch.recurrence(CRITIC_HIDDEN)).squeeze(1)
        log_prob, entropy = self.policy.head.score(outputs, weights, batch["choice"])
        return Prediction(outputs, log_prob, entropy, value, for_actor, weights)

    def stored_critic(self) -> dict[str, Any]:
        statistics = self.critic_normalizer.state_dict() if self.critic_normalizer else {}
        return {
            "weights": cpu_copies({name: self.views[name] for name in self.critic.weights}),
            "privileged_width": self._privileged_width,
            "normalizer": cpu_copies(statistics),
        }

    def load_critic(self, stored: dict[str, Any]) -> bool:
        """Returns whether it fits. Inputs that only this critic has start with weights of zero."""
        weights = dict(stored["weights"])
        if weights.keys() != self.critic.weights.keys():
            return False
        if self._privileged_width and not stored["privileged_width"]:
            first = next(iter(self.critic.weights))
            weights[first] = functional.pad(weights[first], (0, self._privileged_width))
        if any(value.shape != self.views[name].shape for name, value in weights.items()):
            return False
        for name, value in weights.items():
            self.views[name].copy_(value)
        if self.critic_normalizer and stored["normalizer"]:
            self.critic_normalizer.load_state_dict(stored["normalizer"])
        return True

    def _features(self, weights: Tensors, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """What goes into the actor, and into the critic."""
        features = self.policy.features(weights, inputs)
        return features, join_columns([features, inputs[CRITIC]]) if CRITIC in inputs else features
