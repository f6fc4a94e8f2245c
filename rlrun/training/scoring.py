"""Evaluates a run as it trains, keeps its best policy, and finds out where to cut its episodes.

An endless episode cannot be told from a long one except by waiting. So `episode_cap=auto` waits
for `LONGEST_EPISODE` steps, but in vain only once: from then on it cuts well above every episode
that has ended, which leaves the earlier scores as they were.
"""

import time
from dataclasses import dataclass
from typing import Any

from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.core.ranks import Ranks
from rlrun.policy import Policy
from rlrun.rollout.evaluation import Evaluator, Score, Seeds
from rlrun.runs.checkpoints import Checkpoint
from rlrun.training.progress import Progress

_LOWEST_AUTO_CAP = 10_000
_ROOM_ABOVE_LONGEST = 2


@dataclass
class Scoring:
    """Only the main rank has an `evaluator`. The others are told its scores."""

    config: Config
    policy: Policy
    progress: Progress
    ranks: Ranks
    evaluator: Evaluator | None
    has_time_limit: bool

    @property
    def training_cap(self) -> int:
        """Where an algorithm that plays whole episodes is to cut them."""
        if isinstance(self.config.episode_cap, int):
            return self.config.episode_cap
        room = _ROOM_ABOVE_LONGEST * self.progress.longest_episode
        return self.progress.endless_cap or max(_LOWEST_AUTO_CAP, room)

    def evaluate(self) -> dict[str, float]:
        """Score the present policy, keep it if it is the best, and return what to log."""
        progress, started = self.progress, time.perf_counter()
        score = self.ranks.broadcast(self._score("selection") if self.evaluator else None)
        assert score
        progress.eval_return, progress.eval_step = score.mean, progress.steps
        if progress.best is None or score.mean >= progress.best["eval_return"]:
            progress.best = self.policy_checkpoint() | {"eval_return": score.mean}
        caps = (progress.longest_episode, progress.endless_cap)
        progress.longest_episode, progress.endless_cap = self.ranks.broadcast(caps)
        capped = {"eval/capped_episodes": int(score.is_capped.sum())}
        return {
            "eval/return": score.mean,
            "eval/return_std": float(score.returns.std()),
            "eval/episode_length": float(score.lengths.mean()),
            **(capped if score.is_capped.any() else {}),
            "time/evaluate": time.perf_counter() - started,
        }

    def score_best_again(self) -> None:
        """For a run of format 1, whose scores may be in a wrapper's reward or at another level."""
        best, present = self.progress.best, self.policy.stored()
        if best:
            self.policy.load_stored(best["policy"])
            score = self.ranks.broadcast(self._score("selection") if self.evaluator else None)
            assert score
            self.progress.best = best | {"eval_return": score.mean}
            self.policy.load_stored(present)

    def score_best(self) -> Score:
        """On fresh episodes, under the config that is stored with it. Training must be over."""
        assert self.progress.best and self.evaluator  # the last iteration is always evaluated
        self.policy.load_stored(self.progress.best["policy"])
        return self.evaluator.scores("fresh", self.progress.endless_cap)[0]

    def policy_checkpoint(self) -> Checkpoint:
        policy = self.policy.stored()
        return {"step": self.progress.steps, "config": self._stored_config(), "policy": policy}

    def _score(self, seeds: Seeds) -> Score:
        progress = self.progress
        assert self.evaluator
        (score,) = self.evaluator.scores(seeds, progress.endless_cap)
        if self.config.episode_cap != AUTO or self.has_time_limit or progress.endless_cap:
            return score
        longest = score.lengths.max(initial=progress.longest_episode, where=~score.is_capped)
        progress.longest_episode = int(longest)
        if not score.is_capped.any():
            return score
        progress.endless_cap = self.training_cap
        if progress.best:
            progress.best = progress.best | {"config": self._stored_config()}
        return self._score(seeds)

    def _stored_config(self) -> dict[str, Any]:
        cap = self.progress.endless_cap
        return self.config.plain() | ({"episode_cap": cap} if cap else {})
