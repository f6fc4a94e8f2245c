"""How far a run has come: the loop's own part of a checkpoint."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

from rlrun.algos.results import Iteration
from rlrun.core.reports import Totals, add_totals, admit_tags, mean_values


@dataclass
class Progress:
    iterations: int = 0
    steps: int = 0
    train_seconds: float = 0.0  # in collection and learning
    seconds: float = 0.0  # in the loop, with evaluation and saving
    train_return: float | None = None
    eval_return: float | None = None
    eval_metric: float | None = None  # the value of `eval.metric`
    eval_step: int = 0
    samples: bool = False  # whether that evaluation was of the policy that samples
    best: dict[str, Any] | None = None  # the contents of best.pt
    longest_episode: int = 0  # that ended by itself in an evaluation
    endless_cap: int | None = None  # where `episode_cap=auto` cuts, once it has met an endless one

    stopped_within: int | None = None  # the run's `steps` when a callback ended it
    tags: list[str] = field(default_factory=list)  # of the env's reports that are logged
    latest_reports: dict[str, float] = field(default_factory=dict)  # their last logged means
    # Since the last logged iteration.
    recent_steps: int = 0
    recent_seconds: float = 0.0
    recent_episodes: int = 0
    recent_return: float = 0.0
    recent_length: float = 0.0
    recent_reports: Totals = field(default_factory=dict)

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.train_seconds if self.train_seconds else 0.0

    @property
    def sampled_return(self) -> float | None:
        """The newest estimate of `train/return`."""
        episodes = self.recent_episodes
        return self.recent_return / episodes if episodes else self.train_return

    @classmethod
    def scalars_of(cls, iteration: Iteration, seconds: float) -> dict[str, float]:
        """What would be logged for this iteration alone."""
        alone = cls()
        alone.add(iteration, seconds)
        return alone.take_recent() | iteration.scalars

    def copy(self) -> "Progress":
        """The best policy is never changed in place, so both can hold it."""
        return replace(copy.deepcopy(replace(self, best=None)), best=self.best)

    def add(self, iteration: Iteration, seconds: float) -> None:
        self.iterations += 1
        self.steps += iteration.steps
        self.train_seconds += seconds
        self.recent_steps += iteration.steps
        self.recent_seconds += seconds
        self.recent_episodes += iteration.episodes
        self.recent_return += iteration.return_sum
        self.recent_length += iteration.length_sum
        if reports := iteration.reports:
            admit_tags(self.tags, reports)
            add_totals(self.recent_reports, {tag: reports.get(tag, (0, 0)) for tag in self.tags})

    def take_recent(self) -> dict[str, float]:
        """The scalars that cover all iterations since the last call."""
        scalars = {"time/steps_per_second": self.recent_steps / self.recent_seconds}
        if self.recent_episodes:
            self.train_return = scalars["train/return"] = self.recent_return / self.recent_episodes
            scalars["train/episode_length"] = self.recent_length / self.recent_episodes
        reported = mean_values(self.recent_reports, "train/success_rate")
        self.latest_reports |= reported
        self.recent_reports = {}
        self.recent_steps = self.recent_episodes = 0
        self.recent_seconds = self.recent_return = self.recent_length = 0.0
        return scalars | reported
