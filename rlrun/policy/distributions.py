"""The distributions that a policy draws its actions from while it trains."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from rlrun.core.noise import Random
from rlrun.core.tensors import Tensors
from rlrun.policy.weights import Weight

IMPOSSIBLE = -1e9  # a finite logit, so that 0 * log(0) stays 0
_LOG_SQRT_TAU = math.log(math.tau) / 2


class Distribution(ABC):
    """A distribution over `size` action values, given by `self.outputs` outputs of the network.

    A choice is [envs, size]. For continuous actions, -1 and 1 stand for the ends of their range.
    The methods are traced, so they draw from `random` alone and never read a tensor's value.
    """

    def __init__(self, size: int) -> None:
        self.size = self.outputs = size

    def weights(self, initial_std: float) -> dict[str, Weight]:
        """Its learned parameters, such as `log_std`. `mode` cannot use them."""
        return {}

    @abstractmethod
    def mode(self, outputs: Tensor) -> Tensor:
        """The deterministic choice, for evaluation and export."""

    @abstractmethod
    def sample(self, outputs: Tensor, weights: Tensors, random: Random) -> Tensor:
        """A random choice."""

    @abstractmethod
    def score(self, outputs: Tensor, weights: Tensors, choice: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each row's choice, and the entropy of its distribution."""

    def scalars(self, weights: Tensors) -> Tensors:
        """Numbers to log, by their tags."""
        return {}


class Gaussian(Distribution):
    """The outputs are the means. Each value has a learned spread, the same in every state."""

    def weights(self, initial_std: float) -> dict[str, Weight]:
        return {"log_std": Weight((self.size,), fill=math.log(initial_std))}

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def sample(self, outputs: Tensor, weights: Tensors, random: Random) -> Tensor:
        return outputs + random.normal(weights["log_std"].exp(), (self.size,))

    def score(self, outputs: Tensor, weights: Tensors, choice: Tensor) -> tuple[Tensor, Tensor]:
        log_std = weights["log_std"]
        z = (choice - outputs) * (-log_std).exp()
        spread = (log_std + _LOG_SQRT_TAU).sum()
        return -0.5 * (z * z).sum(1) - spread, (spread + 0.5 * self.size).expand(len(choice))

    def scalars(self, weights: Tensors) -> Tensors:
        return {"train/action_std": weights["log_std"].exp().mean()}


class Categorical(Distribution):
    """The outputs are logits, and a choice holds an index for each of `counts`."""

    def __init__(self, counts: Sequence[int]) -> None:
        super().__init__(len(counts))
        # All are padded to the largest count, so that any number of them is one operator.
        self._grid = (len(counts), max(counts))
        self.outputs = math.prod(self._grid)
        self._indices = torch.arange(max(counts), dtype=torch.float32)
        self._padding = None
        if len(set(counts)) > 1:
            exists = self._indices < torch.tensor(counts).unsqueeze(1)
            self._padding = torch.where(exists, 0.0, IMPOSSIBLE)

    def mode(self, outputs: Tensor) -> Tensor:
        return self.logits(outputs).argmax(2).float()

    def sample(self, outputs: Tensor, weights: Tensors, random: Random) -> Tensor:
        """By the Gumbel-max trick."""
        gumbel = -(-random.standard("uniform", self._grid).clamp(min=1e-20).log()).log()
        return (self.logits(outputs) + gumbel).argmax(2).float()

    def score(self, outputs: Tensor, weights: Tensors, choice: Tensor) -> tuple[Tensor, Tensor]:
        # With the rows innermost, the work on a few logits vectorizes over the batch.
        log_probs = self.logits(outputs).permute(1, 2, 0).contiguous().log_softmax(1)
        is_chosen = choice.T.contiguous()[:, None] == self._indices[:, None]
        return (log_probs * is_chosen).sum((0, 1)), -(log_probs.exp() * log_probs).sum((0, 1))

    def one_hot(self, choice: Tensor) -> Tensor:
        return (choice[:, :, None] == self._indices).float().flatten(1)

    def logits(self, outputs: Tensor) -> Tensor:
        logits = outputs.reshape(-1, *self._grid)
        return logits if self._padding is None else logits + self._padding
