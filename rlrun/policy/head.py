"""From a network's outputs to actions.

The outputs are a mean for each Box value, with [-1, 1] standing for its range, and then logits
for each discrete choice. A choice has a column for each of those: an unclipped value or an index.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rlrun.commands import CommandLayout
from rlrun.tensors import join_columns

_IMPOSSIBLE = -1e9  # a finite logit, so that 0 * log(0) stays 0
_LOG_SQRT_TAU = math.log(math.tau) / 2


class Draws(NamedTuple):
    normal: Tensor | None  # [envs, box_width]
    uniform: Tensor | None  # [envs, logits]


class ActionHead:
    def __init__(self, commands: CommandLayout) -> None:
        self.commands = commands
        self.box_width = commands.box_width
        # Choices are padded to one size, so that any number of them is one operator.
        self._grid = (len(commands.counts), max(commands.counts, default=0))
        self.logit_width = math.prod(self._grid)
        self.width = self.box_width + self.logit_width
        self._indices = torch.arange(self._grid[1], dtype=torch.float32)
        self._padding = None
        if len(set(commands.counts)) > 1:
            exists = self._indices < torch.tensor(commands.counts).unsqueeze(1)
            self._padding = torch.where(exists, 0.0, _IMPOSSIBLE)
        self._reach = torch.where(commands.bounded, 1.0, 10.0)

    def mode(self, outputs: Tensor) -> Tensor:
        """The most likely choice."""
        parts = [outputs[:, : self.box_width]] if self.box_width else []
        if self.logit_width:
            parts.append(self._logits(outputs).argmax(2).float())
        return join_columns(parts)

    def sample(self, outputs: Tensor, log_std: Tensor | None, draws: Draws) -> Tensor:
        """A random choice: Gaussian values, and indices by the Gumbel-max trick."""
        parts = []
        if log_std is not None and draws.normal is not None:
            parts.append(outputs[:, : self.box_width] + log_std.exp() * draws.normal)
        if draws.uniform is not None:
            gumbel = -(-draws.uniform.clamp(min=1e-20).log()).log()
            parts.append(
                (self._logits(outputs) + gumbel.unflatten(1, self._grid)).argmax(2).float()
            )
        return join_columns(parts)

    def score(
        self, outputs: Tensor, log_std: Tensor | None, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of each row's choice, and the entropy of its distribution."""
        log_probs, entropies = [], []
        if log_std is not None:
            z = (choice[:, : self.box_width] - outputs[:, : self.box_width]) * (-log_std).exp()
            spread = (log_std + _LOG_SQRT_TAU).sum()
            log_probs.append(-0.5 * (z * z).sum(1) - spread)
            entropies.append((spread + 0.5 * self.box_width).expand(len(choice)))
        if self.logit_width:
            # With the rows innermost, the work on a few logits vectorizes over the batch.
            all_log_probs = self._logits(outputs).permute(1, 2, 0).contiguous().log_softmax(1)
            indices = choice[:, self.box_width :].T.contiguous()
            is_chosen = indices[:, None] == self._indices[:, None]
            log_probs.append((all_log_probs * is_chosen).sum((0, 1)))
            entropies.append(-(all_log_probs.exp() * all_log_probs).sum((0, 1)))
        return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0])

    def command(self, choice: Tensor) -> Tensor:
        """The choice in the environment's units and within its bounds."""
        parts = [self.commands.scale(choice[:, : self.box_width])] if self.box_width else []
        if self.logit_width:
            parts.append(choice[:, self.box_width :])
        return join_columns(parts)

    def features(self, choice: Tensor) -> Tensor:
        """The choice as a network input of `width` columns, for the action history."""
        parts = (
            [choice[:, : self.box_width].clamp(-self._reach, self._reach)] if self.box_width else []
        )
        if self.logit_width:
            parts.append((choice[:, self.box_width :, None] == self._indices).float().flatten(1))
        return join_columns(parts)

    def closest_call(self, outputs: Tensor) -> Tensor:
        """For each row, the smallest relative change that would alter a whole-numbered action."""
        margins = [outputs.new_full((len(outputs), 1), math.inf)]
        if self._grid[1] > 1:
            best, second = self._logits(outputs).topk(2).values.unbind(2)
            margins.append((best - second) / best.abs().clamp(min=1))
        values = self.commands.scale(outputs[:, : self.box_width])
        for column, leaf in enumerate(self.commands.columns):
            if leaf.kind == "integer":
                value = values[:, column, None]
                margins.append((value % 1 - 0.5).abs() / value.abs().clamp(min=1))
        return join_columns(margins).amin(1)

    def _logits(self, outputs: Tensor) -> Tensor:
        logits = outputs[:, self.box_width :].unflatten(1, self._grid)
        return logits if self._padding is None else logits + self._padding
