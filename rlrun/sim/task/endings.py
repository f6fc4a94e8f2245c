"""The state in which each env's episode ended, kept for a batch that does not reset itself."""

import torch
from torch import Tensor, nn

from rlrun.core.tensors import Buffers, select_rows
from rlrun.sim.task.interface import State


class Endings(nn.Module):
    def __init__(self, like: State) -> None:
        super().__init__()
        envs = len(next(iter(like.values())))
        self.states = Buffers(like)
        self.has_played = nn.Buffer(torch.zeros(envs, dtype=torch.bool))
        self._is_running = torch.ones(envs, dtype=torch.bool)
        self._envs = torch.arange(envs)

    def follow(self, state: State, done: Tensor) -> None:
        self.states.assign(select_rows(self._is_running, state, self.states.tensors))
        self.has_played.fill_(True)
        self._is_running &= ~done

    def take(self, twins: int) -> tuple[Tensor, State]:
        """Whether there are any yet, and the endings. Twins get the same, so as to start alike."""
        self._is_running.fill_(True)
        first_twin = self._envs - self._envs % twins
        states = self.states.tensors
        return self.has_played, {key: x.index_select(0, first_twin) for key, x in states.items()}
