"""Writes a run's metrics, checkpoints and summary in an order that survives a kill."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from rlrun.config.schema import Config
from rlrun.core.files import write_atomically
from rlrun.errors import RunError
from rlrun.runs.checkpoints import Checkpoint, Checkpoints
from rlrun.runs.folder import CLIP, Run
from rlrun.runs.loggers.process import LoggerProcess, finish_loggers
from rlrun.runs.metrics import MetricsLog
from rlrun.training.engines import engine_name
from rlrun.training.progress import Progress


@contextlib.contextmanager
def explaining_disk_errors(run: Run) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {run}: {error.strerror or error}. Its earlier checkpoints are "
            "intact, and `rlrun resume` goes on from the last."
        ) from error


class Recorder:
    """Making one brings the folder back to `progress`, dropping what a killed run wrote later."""

    def __init__(
        self,
        run: Run,
        checkpoints: Checkpoints,
        config: Config,
        progress: Progress,
        note: Callable[[str], None],
    ) -> None:
        self._run, self._checkpoints, self._config = run, checkpoints, config
        self.saved = progress.copy()
        self._metrics = MetricsLog(run, config.plain(), progress.steps)
        self._written_best = progress.best
        if progress.best:
            checkpoints.save_best(progress.best)
        self._loggers = [LoggerProcess(name, run, note) for name in dict.fromkeys(config.loggers)]

    def log(self, progress: Progress, scalars: dict[str, float]) -> None:
        with explaining_disk_errors(self._run):
            self._metrics.add(progress.steps, progress.seconds, scalars)
            if progress.best is not None and progress.best is not self._written_best:
                self._checkpoints.save_best(progress.best)
                self._written_best = progress.best
        for logger in self._loggers:
            logger.note_failure()

    def save(self, checkpoint: Checkpoint) -> None:
        with explaining_disk_errors(self._run):
            self._metrics.sync()
            self._checkpoints.save_last(checkpoint, self._config.checkpoint.keep)
        self.saved = Progress(**checkpoint["progress"])

    def add_clip(self, step: int, gif: bytes) -> None:
        with explaining_disk_errors(self._run):
            self._metrics.events.add_animation(step, "eval/video", gif)
            write_atomically(self._run.path / CLIP, gif)

    def summarize(self, status: str, **details: Any) -> None:
        """Describe the run as it is on the disk."""
        saved = self.saved
        summary = {
            "status": status,
            "steps": saved.steps,
            "return_mean": None,
            "return_std": None,
            **details,
            "best_step": saved.best["step"] if saved.best else None,
            "best_return": saved.best["eval_return"] if saved.best else None,
            "best_metric": saved.best.get("eval_metric") if saved.best else None,
            "seconds": saved.seconds,
            "train_seconds": saved.train_seconds,
            "steps_per_second": saved.steps_per_second,
            "engine": engine_name(self._config),
        }
        with explaining_disk_errors(self._run):
            self._run.write_summary(summary)

    def close(self) -> None:
        self._metrics.close()
        finish_loggers(self._loggers, self._run)
