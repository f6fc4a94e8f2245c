"""The policy together with what only training needs: its exploration noise and a critic."""

import math

import torch
from torch import Tensor, nn

from rlrun.config.algo import PpoConfig
from rlrun.config.policy import LinearPolicyConfig, MlpConfig
from rlrun.frames import CRITIC, Frame
from rlrun.policy import Memory, Policy
from rlrun.policy.networks import Network
from rlrun.policy.normalizer import Normalizer
from rlrun.policy.policy import HIDDEN
from rlrun.policy.weights import Weight, WeightLayout
from rlrun.tensors import Tensors, join_columns

LOG_STD = "log_std"
CRITIC_HIDDEN = "critic_hidden"


def critic_network(policy: Policy, privileged_width: int = 0) -> Network:
    # The return of even a linear controller is far from linear.
    shape = MlpConfig() if isinstance(policy.config, LinearPolicyConfig) else policy.config
    return Network("critic", shape, policy.feature_width + privileged_width, 1, 1.0)


class ActorCritic(nn.Module):
    """The critic is a network of its own, of the actor's shape. They share any image encoders.

    It sees the actor's inputs and, where the env has one, the privileged `critic` vector.
    """

    def __init__(
        self, policy: Policy, config: PpoConfig, critic_width: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.policy = policy
        self._critic_width = critic_width if config.privileged_critic else 0
        self.critic_normalizer = None
        if self._critic_width and policy.config.normalize_obs:
            self.critic_normalizer = Normalizer(
                [True] * critic_width, magnifies=policy.config.normalize_obs != "shrink"
            )
        self.critic = critic_network(policy, self._critic_width)
        own = dict(self.critic.weights)
        if policy.head.box_width:
            own[LOG_STD] = Weight((policy.head.box_width,), fill=math.log(config.initial_std))
        self.layout = WeightLayout(policy.layout.weights | own)
        own_weights = WeightLayout(own).initial(generator).to(policy.weights.device)
        self.weights = nn.Buffer(torch.cat([policy.weights, own_weights]))
        self.views = self.layout.views(self.weights)

    def publish(self) -> None:
        """Bring the policy's own weights up to date."""
        self.policy.weights.copy_(self.weights[: self.policy.layout.size])

    def fresh_memory(self, frame: Frame) -> Memory:
        memory = self.policy.fresh_memory(frame)
        return memory | {CRITIC_HIDDEN: memory[HIDDEN]} if HIDDEN in memory else memory

    def inputs(self, frame: Frame, memory: Memory) -> Frame:
        inputs = self.policy.inputs(frame, memory)
        if self._critic_width:
            normalizer = self.critic_normalizer
            inputs[CRITIC] = normalizer(frame[CRITIC]) if normalizer else frame[CRITIC]
        return inputs

    def features(self, weights: Tensors, inputs: Frame) -> tuple[Tensor, Tensor]:
        """What goes into the actor, and into the critic."""
        features = self.policy.features(weights, inputs)
        return features, join_columns([features, inputs[CRITIC]]) if CRITIC in inputs else features
