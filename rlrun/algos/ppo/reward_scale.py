"""Makes the unit of the reward irrelevant, by dividing it by the spread of the return."""

import torch
from torch import Tensor, nn

from rlrun.core.ranks import Ranks
from rlrun.core.tensors import shortcut_lookups
from rlrun.policy.normalizer import Normalizer, Tally


class RewardScale(nn.Module):
    def __init__(self, shape: tuple[int, int], gamma: float, ranks: Ranks) -> None:
        super().__init__()
        self.discounted = nn.Buffer(torch.zeros(shape[1]))
        self.statistics = Normalizer([True])
        self._tally = Tally(self.statistics, shape[0] * shape[1])
        self._gamma, self._ranks = torch.tensor(gamma), ranks
        shortcut_lookups(self)

    def follow(self, reward: Tensor, done: Tensor) -> Tensor:
        """Each episode's discounted return after this step."""
        discounted = self.discounted * self._gamma + reward
        self.discounted.copy_(discounted).masked_fill_(done, 0)
        return discounted

    def update(self, discounted: Tensor) -> Tensor:
        """The scale, from what `follow` gave in this rollout and in all earlier ones."""
        self._tally.add(discounted.view(-1, 1))
        self._tally.commit(self._ranks)
        mean, variance = self.statistics.mean[0], self.statistics.variance[0]
        # A return that hardly varies would otherwise be magnified without limit.
        return torch.maximum(variance.sqrt(), 0.1 * mean.abs()).clamp(min=1e-12).float()
