"""Turns the values that a batched env reports at each step into one for each episode."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from rlrun.core.reports import INFO, REWARD, SUCCESS, SUCCESS_NAMES
from rlrun.core.tensors import Tensors
from rlrun.sim.contract import Batch, Reports


def tagged(rewards: Mapping[str, Tensor], metrics: Mapping[str, Tensor]) -> Tensors:
    named = {SUCCESS if name in SUCCESS_NAMES else INFO + name: x for name, x in metrics.items()}
    return {REWARD + name: term for name, term in rewards.items()} | named


class Reporter:
    """Sums a reward term, takes success at the last step, and averages anything else.

    A value that is not finite counts as not given at that step.
    """

    def __init__(self, tags: Sequence[str], batch: Batch) -> None:
        self.tags, self._autoreset = tuple(tags), batch.autoreset
        # An episode's value is a total over a count. Each step adds to both, or replaces them.
        adds = [[tag != SUCCESS for tag in tags], [tag.startswith(INFO) for tag in tags]]
        self._adds = torch.tensor(adds, dtype=torch.float64).unsqueeze(2)
        # An episode that never mentions success has failed, and so counts all the same.
        self._least_count = torch.tensor([[float(tag == SUCCESS)] for tag in tags]).view(-1, 1)
        self._running = torch.zeros(2, len(tags), batch.size, dtype=torch.float64)
        self._ended = torch.zeros_like(self._running)
        self._is_counted = torch.ones(batch.size, dtype=torch.bool)

    def begin_episodes(self) -> None:
        self._running.zero_()
        self._is_counted.fill_(True)

    def add_step(self, values: Mapping[str, Tensor], done: Tensor) -> None:
        new = torch.stack([values[tag].float() for tag in self.tags])
        is_given = (new - new == 0) & self._is_counted
        added = self._adds * self._running + torch.stack([new, torch.ones_like(new)])
        running = torch.where(is_given, added, self._running)
        if self._autoreset:
            self._ended += self._as_one_episode(running) * done
            running = torch.where(done, 0.0, running)
        else:
            self._is_counted &= ~done
        self._running.copy_(running)

    def take(self) -> Reports:
        source = self._ended if self._autoreset else self._running
        values = source.clone() if self._autoreset else self._as_one_episode(source)
        source.zero_()
        return Reports(self.tags, values)

    def saved(self) -> Tensors:
        """By tag, so that a run still resumes after its task has gained or lost a value."""
        return dict(zip(self.tags, self._running.unbind(1), strict=True))

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for tag, running in self.saved().items():
            running.copy_(saved.get(tag, running))

    def _as_one_episode(self, running: Tensor) -> Tensor:
        total, count = running
        return torch.stack(
            [total / count.clamp(min=1), count.clamp(max=1).maximum(self._least_count)]
        )
