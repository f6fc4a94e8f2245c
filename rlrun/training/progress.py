"""How far a run has come: the loop's own part of a checkpoint."""

from dataclasses import dataclass
from typing import Any

from rlrun.algos.results import Iteration


@dataclass
class Progress:
    iterations: int = 0
    steps: int = 0
    train_seconds: float = 0.0  # in collection and learning
    seconds: float = 0.0  # in the loop, with evaluation and saving
    train_return: float | None = None
    eval_return: float | None = None
    eval_step: int = 0
    best: dict[str, Any] | None = None  # the contents of best.pt
    longest_episode: int = 0  # that ended by itself in an evaluation
    endless_cap: int | None = None  # where `episode_cap=auto` cuts, once it has met an endless one

    # Since the last logged iteration.
    recent_steps: int = 0
    recent_seconds: float = 0.0
    recent_episodes: int = 0
    recent_return: float = 0.0
    recent_length: float = 0.0

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.train_seconds if self.train_seconds else 0.0

    def add(self, iteration: Iteration, seconds: float) -> None:
        self.iterations += 1
        self.steps += iteration.steps
        self.train_seconds += seconds
        self.recent_steps += iteration.steps
        self.recent_seconds += seconds
        self.recent_episodes += iteration.episodes
        self.recent_return += iteration.return_sum
        self.recent_length += iteration.length_sum

    def take_recent(self) -> dict[str, float]:
        """The scalars that cover all iterations since the last call."""
        scalars = {"time/steps_per_second": self.recent_steps / self.recent_seconds}
        if self.recent_episodes:
            self.train_return = scalars["train/return"] = self.recent_return / self.recent_episodes
            scalars["train/episode_length"] = self.recent_length / self.recent_episodes
        self.recent_steps = self.recent_episodes = 0
        self.recent_seconds = self.recent_return = self.recent_length = 0.0
        return scalars
