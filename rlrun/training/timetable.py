"""When a run evaluates, logs, saves and ends."""

import math
from typing import NamedTuple

from rlrun.config.criterion import Criterion
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.training.progress import Progress


class Timetable(NamedTuple):
    steps: int
    steps_per_evaluation: float
    steps_per_log: float
    seconds_per_save: float
    stop_at_return: float | None
    stop_at_metric: float | None
    criterion: Criterion

    @classmethod
    def of(cls, config: Config) -> "Timetable":
        evaluation, log = map(settled, (config.eval.every, config.log_every))
        return cls(
            config.steps,
            evaluation or math.inf,
            log or 1,
            config.checkpoint.every_seconds,
            config.stop_at_return,
            config.stop_at_metric,
            Criterion.of(config),
        )

    def is_complete(self, progress: Progress) -> bool:
        return (
            progress.steps >= self.steps
            or progress.stopped_within == self.steps
            or Criterion().reaches(progress.eval_return, self.stop_at_return)
            or self.criterion.reaches(progress.eval_metric, self.stop_at_metric)
        )

    def is_evaluated(self, steps_before: int, steps_after: int) -> bool:
        every = self.steps_per_evaluation
        return steps_after >= self.steps or steps_after // every > steps_before // every

    def is_logged(self, steps_before: int, steps_after: int) -> bool:
        return steps_after // self.steps_per_log > steps_before // self.steps_per_log
