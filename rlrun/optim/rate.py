"""The learning rate of each optimizer update in a run."""

import torch
from torch import Tensor, nn

from rlrun.config.optim import AdaptiveKlConfig, CosineConfig, DecayConfig, ScheduleConfig
from rlrun.optim.schedulers import warmup_and_decay

_KL_FACTOR = 1.5


class Schedule:
    """A run's planned rates. Its shape is held in tensors, so all shapes share compiled code."""

    def __init__(self, config: ScheduleConfig, peak: float) -> None:
        # A constant rate is a decay to all of its peak.
        flat = DecayConfig(warmup_steps=0, min_lr_ratio=1)
        decay = config if isinstance(config, DecayConfig) else flat
        warmup = (
            (decay.warmup_fraction, 0) if decay.warmup_steps is None else (0, decay.warmup_steps)
        )
        shape = (decay.lr_decay_steps or 0, decay.min_lr_ratio, isinstance(decay, CosineConfig))
        self._settings = torch.tensor([peak, *warmup, *shape], dtype=torch.float64)

    def __call__(self, updates: Tensor, total_updates: Tensor) -> Tensor:
        """The rates of these updates, counted from 0, in a run of `total_updates`."""
        peak, fraction, warmup, fixed_end, min_ratio, is_cosine = self._settings.unbind()
        end = torch.where(fixed_end > 0, fixed_end, total_updates)
        warmup = warmup + (fraction * end).floor()
        end = torch.maximum(end, warmup + 1)
        return warmup_and_decay(updates, peak, warmup, end, min_ratio, is_cosine).float()


class LearningRate(nn.Module):
    """Gives a step its rate without a trip to the host."""

    def __init__(self, config: ScheduleConfig, peak: float, updates_per_iteration: int) -> None:
        super().__init__()
        self._schedule = Schedule(config, peak)
        self._planned = torch.zeros(updates_per_iteration)
        self.current = nn.Buffer(torch.tensor(peak))
        self.follows_kl = isinstance(config, AdaptiveKlConfig)
        if isinstance(config, AdaptiveKlConfig):
            self._limits = torch.tensor([config.target_kl, config.min_lr, config.max_lr])

    def plan(self, iteration: Tensor, total_iterations: Tensor) -> None:
        """Work out the rates of one iteration's updates."""
        count = len(self._planned)
        updates = iteration * count + torch.arange(count, device=iteration.device)
        self._planned.copy_(self._schedule(updates, total_iterations * count))

    def advance(self, update: Tensor, kl: Tensor | None, enabled: Tensor | None = None) -> Tensor:
        """The rate for the iteration's update number `update` ([1]), whose minibatch has `kl`."""
        if self.follows_kl:
            assert kl is not None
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
