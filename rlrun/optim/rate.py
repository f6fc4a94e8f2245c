"""The learning rate of each optimizer update in a run."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlrun.config.optim import AdaptiveKlConfig, CosineConfig, DecayConfig, ScheduleConfig
from rlrun.optim.schedulers import ConstantLrScheduler, CosineLrScheduler, LinearLrScheduler

_KL_FACTOR = 1.5


def planned_rates(
    config: ScheduleConfig, peak: float, total_updates: float
) -> Callable[[int], float]:
    """The rate of each update, counted from 0, in a run of `total_updates`."""
    if not isinstance(config, DecayConfig):
        return ConstantLrScheduler(peak).get_lr
    end = config.lr_decay_steps or total_updates
    warmup = (
        int(config.warmup_fraction * end) if config.warmup_steps is None else config.warmup_steps
    )
    scheduler = CosineLrScheduler if isinstance(config, CosineConfig) else LinearLrScheduler
    return scheduler(peak, warmup, max(end, warmup + 1), config.min_lr_ratio).get_lr


class LearningRate(nn.Module):
    """Gives a step its rate without a trip to the host."""

    def __init__(self, config: ScheduleConfig, peak: float, updates_per_iteration: int) -> None:
        super().__init__()
        self._config = config
        self._peak = peak
        self._planned = torch.zeros(updates_per_iteration)
        self.current = nn.Buffer(torch.tensor(peak))
        if isinstance(config, AdaptiveKlConfig):
            self._limits = torch.tensor([config.target_kl, config.min_lr, config.max_lr])

    def plan(self, iteration: int, total_iterations: int) -> None:
        """Work out the rates of one iteration's updates."""
        count = self._planned.numel()
        rate_of = planned_rates(self._config, self._peak, total_iterations * count)
        rates = [rate_of(update) for update in range(iteration * count, (iteration + 1) * count)]
        self._planned.copy_(torch.tensor(rates))

    def advance(self, update: Tensor, kl: Tensor, enabled: Tensor | None = None) -> Tensor:
        """The rate for the iteration's update number `update` ([1]), whose minibatch has `kl`."""
        if isinstance(self._config, AdaptiveKlConfig):
            rate = self._adapted(kl)
        else:
            rate = self._planned.index_select(0, update)[0]
        self.current.copy_(rate if enabled is None else torch.where(enabled, rate, self.current))
        return self.current

    def _adapted(self, kl: Tensor) -> Tensor:
        target, lowest, highest = self._limits.unbind()
        lowered = torch.maximum(self.current / _KL_FACTOR, lowest)
        raised = torch.minimum(self.current * _KL_FACTOR, highest)
        return torch.where(
            kl > 2 * target, lowered, torch.where(kl < target / 2, raised, self.current)
        )
