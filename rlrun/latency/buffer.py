"""A batched delay line for use in any code, with the interface of mjlab's DelayBuffer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlrun.core.tensors import per_row
from rlrun.latency import delay


class DelayBuffer:
    """Returns each env's frame from between `min_lag` and `max_lag` steps ago.

    Call `append` and then `compute` once per step. An env is due for a new lag at every `compute`
    or, with an `update_period`, at every so many. A due env keeps its lag with probability
    `hold_prob`, but the first `compute` after its reset always draws. Without `per_env`, all envs
    share one schedule and one lag, which only a reset of all of them restarts.
    """

    def __init__(
        self,
        min_lag: int = 0,
        max_lag: int = 3,
        batch_size: int = 1,
        device: str | torch.device = "cpu",
        per_env: bool = True,
        hold_prob: float = 0.0,
        update_period: int = 0,
        per_env_phase: bool = True,
        generator: torch.Generator | None = None,
    ) -> None:
        if min_lag < 0:
            raise ValueError(f"min_lag must be >= 0, got {min_lag}")
        if max_lag < min_lag:
            raise ValueError(f"max_lag ({max_lag}) must be >= min_lag ({min_lag})")
        if not 0 <= hold_prob <= 1:
            raise ValueError(f"hold_prob must be in [0, 1], got {hold_prob}")
        if update_period < 0:
            raise ValueError(f"update_period must be >= 0, got {update_period}")
        if batch_size < 1:
            raise ValueError(f"batch_size must be >= 1, got {batch_size}")
        if min_lag % 1 or max_lag % 1:
            raise ValueError(f"lags must be whole steps, got {min_lag} and {max_lag}")
        self.min_lag, self.max_lag = int(min_lag), int(max_lag)
        self.batch_size = batch_size
        self.device = torch.device(device)
        self.per_env, self.per_env_phase = per_env, per_env_phase
        self.hold_prob, self.update_period = hold_prob, update_period
        self.generator = generator

        self._history: Tensor | None = None
        self._is_empty = torch.ones(batch_size, dtype=torch.bool, device=device)
        self._step_count = torch.zeros(batch_size, dtype=torch.long, device=device)
        self.current_lags = torch.zeros_like(self._step_count)
        # The schedule has a row per env, or one row for them all.
        self._turns = torch.zeros(batch_size if per_env else 1, dtype=torch.long, device=device)
        self._lags = torch.zeros_like(self._turns)
        self._phases = self._draw_phases()

    def append(self, frame: Tensor) -> None:
        """Add a copy of a [batch, ...] frame. An env's first frame fills its whole history."""
        if frame.dim() == 0 or len(frame) != self.batch_size:
            raise ValueError(
                f"Expected batch size {self.batch_size}, got shape {list(frame.shape)}"
            )
        frame = frame.detach().to(self.device)
        fresh = delay.filled(frame, self.max_lag + 1)
        if self._history is not None and self._history.shape != fresh.shape:
            expected = list(self._history[:, 0].shape)
            raise ValueError(f"Expected a frame of shape {expected}, got {list(frame.shape)}")
        history = fresh if self._history is None else delay.pushed(self._history, frame)
        self._history = torch.where(per_row(self._is_empty, fresh), fresh, history)
        self._is_empty = torch.zeros_like(self._is_empty)

    def compute(self) -> Tensor:
        """Advance the lag schedule by one step, and return the delayed frames."""
        history = self._initialized_history()
        changes = delay.takes_new_lag(
            self._turns, self._phases, self._uniform(), self.hold_prob, self.update_period
        )
        candidates = delay.whole_between(self.min_lag, self.max_lag, self._uniform()).long()
        self._lags = torch.where(changes, candidates, self._lags)
        self._turns = self._turns + 1
        self._step_count = self._step_count + 1
        self.current_lags = self._lags.expand(self.batch_size).clone()
        return delay.frames_at(history, self.current_lags)

    def peek(self) -> Tensor:
        """The frames at the current lags, advancing nothing."""
        return delay.frames_at(self._initialized_history(), self.current_lags)

    def reset(self, batch_ids: Sequence[int] | Tensor | slice | None = None) -> None:
        """Clear these envs, or all of them. They read as zeros until the next `append`."""
        rows = torch.zeros_like(self._is_empty)
        if isinstance(batch_ids, Sequence):
            batch_ids = list(batch_ids)  # a tuple would index several dimensions
        rows[slice(None) if batch_ids is None else batch_ids] = True
        if self._history is not None:
            self._history = self._history.masked_fill(per_row(rows, self._history), 0)
        self._is_empty = self._is_empty | rows
        self._step_count = self._step_count.masked_fill(rows, 0)
        self.current_lags = self.current_lags.masked_fill(rows, 0)
        restarts = rows if self.per_env else rows.all(0, keepdim=True)
        self._turns = self._turns.masked_fill(restarts, 0)
        self._phases = torch.where(restarts, self._draw_phases(), self._phases)

    def _initialized_history(self) -> Tensor:
        if self._history is None:
            raise RuntimeError("Buffer not initialized. Call append() first.")
        return self._history

    def _draw_phases(self) -> Tensor:
        if not (self.update_period and self.per_env and self.per_env_phase):
            return torch.zeros_like(self._turns)
        return delay.whole_between(0, self.update_period - 1, self._uniform()).long()

    def _uniform(self) -> Tensor:
        device = self.generator.device if self.generator else self.device
        return torch.rand(len(self._turns), generator=self.generator, device=device).to(self.device)
