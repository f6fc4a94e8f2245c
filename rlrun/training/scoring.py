"""Evaluates a run as it trains, keeps its best policy, and finds out where to cut its episodes.

An endless episode cannot be told from a long one except by waiting. So `episode_cap=auto` waits
for `LONGEST_EPISODE` steps, but in vain only once: from then on it cuts well above every episode
that has ended, which leaves the earlier scores as they were.
"""

import math
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlrun.algos.base import Algorithm
from rlrun.config.criterion import Criterion
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.core.ranks import Ranks
from rlrun.core.reports import MOST_TAGS, SUCCESS, admit_tags, is_shown
from rlrun.rollout.evaluation import Evaluator
from rlrun.rollout.score import Score
from rlrun.runs.checkpoints import Checkpoint
from rlrun.training.progress import Progress

_LOWEST_AUTO_CAP = 10_000
_ROOM_ABOVE_LONGEST = 2
# Sampling is clearly better if it gains this many standard errors, and this share of the value.
_CLEAR_ERRORS, _CLEAR_SHARE = 2.5, 0.05


@dataclass
class Scoring:
    """Only the main rank has an `evaluator`. The others are told its scores."""

    config: Config
    algorithm: Algorithm
    progress: Progress
    ranks: Ranks
    evaluator: Evaluator | None
    note: Callable[[str], None]

    def __post_init__(self) -> None:
        self.policy, self._criterion = self.algorithm.policy, Criterion.of(self.config)
        self._has_missed_metric = False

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
        score, merit = self._judge()
        progress.eval_return, progress.eval_step = score.mean, progress.steps
        progress.eval_metric = score.mean_of(self._criterion.metric)
        best, rank = progress.best, (merit, score.mean)
        if best is None or rank >= (best["merit"], best["eval_return"]):
            progress.best = self.policy_checkpoint() | self._standing(score, merit)
        caps = (progress.longest_episode, progress.endless_cap)
        progress.longest_episode, progress.endless_cap = self.ranks.broadcast(caps)
        admit_tags(progress.tags, score.reports)
        self._note_missing_metric()

        rare = {"capped_episodes": int(score.is_capped.sum()), "sampled": int(score.is_sampled)}
        success = (
            {"success_rate": score.mean_of("success_rate")} if SUCCESS in progress.tags else {}
        )
        values = {
            "return": score.mean,
            "return_std": float(score.returns.std()),
            "episode_length": float(score.lengths.mean()),
            "terminated_rate": float(score.is_terminated.mean()),
            **success,
            **{tag: value for tag, value in score.metrics.items() if tag in progress.tags},
            **{name: count for name, count in rare.items() if count},
        }
        scalars = {f"eval/{name}": value for name, value in values.items() if value is not None}
        return scalars | {"time/evaluate": time.perf_counter() - started}

    def score_best_again(self) -> None:
        """For a run of format 1, whose scores may be in a wrapper's reward or at another level."""
        best, present = self.progress.best, self.policy.stored()
        if best:
            self.policy.load_stored(best["policy"])
            self.progress.best = best | self._standing(*self._judge())
            self.policy.load_stored(present)

    def score_best(self) -> Score:
        """On fresh episodes, under the config that is stored with it. Training must be over."""
        assert self.progress.best and self.evaluator  # the last iteration is always evaluated
        self.policy.load_stored(self.progress.best["policy"])
        return self.evaluator.scores("fresh", self.progress.endless_cap)[0]

    def policy_checkpoint(self) -> Checkpoint:
        samples = self.progress.samples or self.config.eval.sample is True
        return {
            "step": self.progress.steps,
            "config": self._stored_config(),
            "policy": self.policy.stored() | {"samples": samples},
            "critic": self.algorithm.stored_critic(),
        }

    def _standing(self, score: Score, merit: float) -> dict[str, Any]:
        value = score.mean_of(self._criterion.metric)
        return {"eval_return": score.mean, "eval_metric": value, "merit": merit}

    def _judge(self) -> tuple[Score, float]:
        """The score of the policy as it would be delivered, and its merit for choosing the best.

        Sampling has a handicap, so that it wins only where it is clearly better.
        """
        metric, wish = self._criterion.metric, self.config.eval.sample
        score = self._shared_score(samples=wish is True)
        merit = self._criterion.merit(score.mean_of(metric))
        if wish == AUTO and self._may_gain_by_sampling(score):
            sampled = self._shared_score(samples=True)
            error = math.hypot(score.standard_error(metric), sampled.standard_error(metric))
            handicap = max(_CLEAR_ERRORS * error, _CLEAR_SHARE * abs(score.mean_of(metric) or 0))
            if (reduced := self._criterion.merit(sampled.mean_of(metric)) - handicap) > merit:
                score, merit = sampled, reduced
        self.progress.samples = score.is_sampled
        return score, merit

    def _may_gain_by_sampling(self, score: Score) -> bool:
        """Training samples too, so its return shows whether a second evaluation is worthwhile."""
        seen = self.progress.sampled_return
        if self.progress.samples or seen is None or self._criterion != Criterion():
            return True
        return seen > score.mean + _CLEAR_SHARE * abs(score.mean) / 2

    def _note_missing_metric(self) -> None:
        metric, tags = self._criterion.metric, self.progress.tags
        tag = SUCCESS if metric == "success_rate" else metric
        if (tag == SUCCESS or is_shown(tag)) and tag not in tags and not self._has_missed_metric:
            self._has_missed_metric = True
            self.note(
                f"No episode has reported eval.metric={metric}, so `best` goes by the return until "
                f"one does. A run keeps {MOST_TAGS} tags, and this one has: "
                f"{textwrap.shorten(', '.join(filter(is_shown, tags)), 300) or 'none'}."
            )

    def _shared_score(self, samples: bool) -> Score:
        score = self.ranks.broadcast(self._score(samples) if self.evaluator else None)
        assert score
        return score

    def _score(self, samples: bool) -> Score:
        progress = self.progress
        assert self.evaluator
        (score,) = self.evaluator.scores("selection", progress.endless_cap, samples)
        has_time_limit = self.algorithm.env.spec.max_steps
        if self.config.episode_cap != AUTO or has_time_limit or progress.endless_cap:
            return score
        longest = score.lengths.max(initial=progress.longest_episode, where=~score.is_capped)
        progress.longest_episode = int(longest)
        if not score.is_capped.any():
            return score
        progress.endless_cap = self.training_cap
        if progress.best:
            progress.best = progress.best | {"config": self._stored_config()}
        return self._score(samples)

    def _stored_config(self) -> dict[str, Any]:
        cap = self.progress.endless_cap
        return self.config.plain() | ({"episode_cap": cap} if cap else {})
