"""The seeds and actions from which a batch's episodes can be played again."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlrun.sim.exchange import Exchange

LONGEST_REPLAY = 20_000

_STEPS_BETWEEN_TRIMS = 256


class Round(NamedTuple):
    """What a batch played after one of its resets."""

    seeds: np.ndarray
    actions: Sequence[np.ndarray]  # for each leaf, as [steps, envs, ...]

    @property
    def steps(self) -> int:
        return len(self.actions[0])


class Journal:
    """Goes back to where each env last began anew, but never over `LONGEST_REPLAY` steps."""

    def __init__(self, exchange: Exchange, autoreset: bool) -> None:
        self._exchange, self._autoreset = exchange, autoreset
        self._rounds: list[tuple[np.ndarray, deque[list[bytes]]]] = []

    def start_round(self) -> None:
        """Call after the batch's reset."""
        carried = 0 if self._autoreset else int(self._exchange.carried[:, 0].max())
        self._rounds = self._rounds[-carried:] if carried else []
        while sum(len(steps) for _, steps in self._rounds) >= LONGEST_REPLAY:
            del self._rounds[0]
        self._rounds.append((self._exchange.seeds.copy(), deque(maxlen=LONGEST_REPLAY)))

    def add_step(self) -> None:
        """Call before the step is made."""
        steps = self._rounds[-1][1]
        steps.append([leaf.tobytes() for leaf in self._exchange.actions])
        if self._autoreset and len(steps) % _STEPS_BETWEEN_TRIMS == 0:
            self._forget_finished_episodes(keep=1)

    def rounds(self) -> list[Round]:
        if self._autoreset and self._rounds:
            self._forget_finished_episodes()
        return [Round(seeds, self._stacked(steps)) for seeds, steps in self._rounds]

    def load(self, rounds: Sequence[Round]) -> None:
        self._rounds = []
        for seeds, actions in rounds:
            steps = ([leaf.tobytes() for leaf in step] for step in zip(*actions, strict=True))
            self._rounds.append((seeds, deque(steps, LONGEST_REPLAY)))

    def reaches_back(self) -> bool:
        """Whether it holds all that the exchange's counters say was played."""
        lengths = [len(steps) for _, steps in self._rounds]
        if self._autoreset:
            return self._longest_span() <= lengths[0]
        carried = int(self._exchange.carried[:, 0].max())
        return carried < len(lengths) and max(lengths) < LONGEST_REPLAY

    def _longest_span(self) -> int:
        return int((self._exchange.carried[:, 1] + self._exchange.ages).max())

    def _forget_finished_episodes(self, keep: int = 0) -> None:
        steps = self._rounds[-1][1]
        for _ in range(len(steps) - self._longest_span() - keep):
            steps.popleft()

    def _stacked(self, steps: deque[list[bytes]]) -> list[np.ndarray]:
        return [
            np.frombuffer(b"".join(step[index] for step in steps), leaf.dtype).reshape(
                len(steps), *leaf.shape
            )
            for index, leaf in enumerate(self._exchange.actions)
        ]
