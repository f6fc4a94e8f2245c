"""Turns the values that a batched env reports at each step into one for each episode."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from rlrun.core.reports import BLOW_UP, INFO, REWARD, SUCCESS, SUCCESS_NAMES
from rlrun.core.tensors import Tensors
from rlrun.engine import is_surely_false
from rlrun.sim.contract import Batch, Reports


def tagged(rewards: Mapping[str, Tensor], metrics: Mapping[str, Tensor]) -> Tensors:
    named = {SUCCESS if name in SUCCESS_NAMES else INFO + name: x for name, x in metrics.items()}
    return {REWARD + name: term for name, term in rewards.items()} | named


class Reporter:
    """Sums a reward term, takes success and a blow-up at the last step, and averages the rest."""

    def __init__(self, tags: Sequence[str], batch: Batch) -> None:
        terms = [tag for tag in tags if tag.startswith(REWARD)]
        metrics = [tag for tag in tags if tag not in terms]
        parts = (_Terms(terms, batch.size), _Metrics(metrics, batch.size))
        self._parts = [part for part in parts if part.tags]
        self.tags, self._autoreset = (*terms, *metrics), batch.autoreset
        self._is_counted = torch.ones(batch.size, dtype=torch.bool)

    def begin_episodes(self) -> None:
        for part in self._parts:
            part.running.zero_()
        self._is_counted.fill_(True)

    def add_step(self, values: Mapping[str, Tensor], done: Tensor) -> None:
        all_go_on = self._autoreset and is_surely_false(done)
        for part in self._parts:
            running = part.advanced(torch.stack([values[tag].float() for tag in part.tags]))
            if all_go_on:
                part.running.copy_(running)
            elif self._autoreset:
                part.end(running, done)
                part.running.copy_(torch.where(done, 0.0, running))
            else:
                part.running.copy_(torch.where(self._is_counted, running, part.running))
        if not self._autoreset:
            self._is_counted &= ~done

    def take(self) -> Reports:
        for part in () if self._autoreset else self._parts:
            part.end(part.running, torch.ones_like(self._is_counted))
        nothing = self._is_counted.new_zeros(2, 0, len(self._is_counted), dtype=torch.float64)
        return Reports(self.tags, torch.cat([part.take() for part in self._parts] or [nothing], 1))

    def saved(self) -> Tensors:
        """By tag, so that a run still resumes after its task has gained or lost a value."""
        rows = (row for part in self._parts for row in part.running.unbind(-2))
        return dict(zip(self.tags, rows, strict=True))

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for tag, running in self.saved().items():
            running.copy_(saved.get(tag, running))


class _Terms:
    """Every step gives each of them, so they need no counts of their own."""

    def __init__(self, tags: list[str], envs: int) -> None:
        self.tags = tags
        self.running = torch.zeros(len(tags), envs, dtype=torch.float64)
        self._ended = torch.zeros_like(self.running)
        self._episodes = torch.zeros(envs, dtype=torch.float64)

    def advanced(self, new: Tensor) -> Tensor:
        return self.running + new

    def end(self, running: Tensor, done: Tensor) -> None:
        self._ended += running * done
        self._episodes += done

    def take(self) -> Tensor:
        values = torch.stack([self._ended, self._episodes.expand_as(self._ended)])
        self._ended.zero_()
        self._episodes.zero_()
        return values


class _Metrics:
    """An episode's value is a total over a count. One that is not finite counts as not given."""

    def __init__(self, tags: list[str], envs: int) -> None:
        self.tags = tags
        self.running = torch.zeros(2, len(tags), envs, dtype=torch.float64)
        self._ended = torch.zeros_like(self.running)
        self._is_final = torch.tensor([float(tag in (SUCCESS, BLOW_UP)) for tag in tags])[:, None]

    def advanced(self, new: Tensor) -> Tensor:
        earlier = (1 - self._is_final) * self.running
        added = earlier + torch.stack([new, torch.ones_like(new)])
        return torch.where(new - new == 0, added, self.running)

    def end(self, running: Tensor, done: Tensor) -> None:
        total, count = running
        # An episode that never mentions success has failed, and so counts all the same.
        episodes = count.clamp(max=1).maximum(self._is_final)
        self._ended += torch.stack([total / count.clamp(min=1), episodes]) * done

    def take(self) -> Tensor:
        values = self._ended.clone()
        self._ended.zero_()
        return values
