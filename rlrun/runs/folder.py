"""A run's folder: its config, its record of where it ran, its summary and its lock."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlrun.config.parse import parse_config
from rlrun.config.schema import Config
from rlrun.config.yaml_files import RUN_CONFIG, RUN_META, as_yaml, read_yaml
from rlrun.core.files import read_json, write_atomically, write_json
from rlrun.errors import UsageError
from rlrun.runs.lines import Line, read_lines
from rlrun.runs.walk import walk

CONFIG, META, METRICS, SUMMARY = RUN_CONFIG, RUN_META, "metrics.jsonl", "summary.json"
CHECKPOINTS, CLIP = "checkpoints", "eval.gif"
_LOCK = ".lock"


@dataclass(frozen=True)
class Run:
    """A run on disk. It can be passed wherever a path is expected."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Run":
        run = cls(Path(path))
        if run.exists():
            return run
        if not run.path.exists():
            raise UsageError(f"{run} does not exist. Give the folder that `rlrun train` printed.")
        inside = find_runs(run.path)
        hint = f" It holds runs, such as {inside[0]}." if inside else ""
        raise UsageError(f"{run} is not a run's folder: it has no {CONFIG} and {META}.{hint}")

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        """The config is written last, so a folder that has both is a whole run."""
        return (self.path / META).is_file() and (self.path / CONFIG).is_file()

    @property
    def config(self) -> Config:
        """The resolved config."""
        values = self.config_values
        try:
            return parse_config(values)
        except UsageError as error:
            raise UsageError(f"In {self.path / CONFIG}: {error}") from None

    @property
    def config_values(self) -> dict[str, Any]:
        return read_yaml(self.path / CONFIG)

    @property
    def meta(self) -> dict[str, Any]:
        return read_json(self.path / META)

    @property
    def summary(self) -> dict[str, Any]:
        """How the run ended. Empty while it runs, after a kill, or if a resume must rewrite it."""
        with contextlib.suppress(UsageError):
            return read_json(self.path / SUMMARY)
        return {}

    @property
    def is_finished(self) -> bool:
        return self.summary.get("status") == "finished"

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The logged iterations, without any line that a kill or a fault left broken."""
        return [row for line in read_lines(self.path / METRICS) if (row := logged_row(line))]

    def write_config(self, config: Config, meta: dict[str, Any]) -> None:
        write_json(self.path / META, meta)
        write_atomically(self.path / CONFIG, as_yaml(config.plain()))

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / SUMMARY, summary)

    def clear_summary(self) -> None:
        (self.path / SUMMARY).unlink(missing_ok=True)

    def check_is_free(self) -> None:
        """Refuse to start a run where it would overwrite files that are not its own."""
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"hydra.run.dir={self} is a file. Choose a new or empty folder.")
        for name in (CONFIG, METRICS, SUMMARY, CHECKPOINTS, META):
            if (self.path / name).exists() and not (name == META and self._has_own_meta()):
                raise UsageError(
                    f"hydra.run.dir={self} is not a run's folder, but it has a {name} that a "
                    "run would overwrite. Choose a new or empty folder."
                )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes here. The system frees the lock if the process dies."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"{self} is in use by another rlrun process. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise UsageError(f"Cannot write to {self}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def _has_own_meta(self) -> bool:
        with contextlib.suppress(UsageError):
            return "requested" in self.meta
        return False


def logged_row(line: Line) -> dict[str, Any] | None:
    return numeric_row(line.record or {})


def numeric_row(record: dict[str, Any]) -> dict[str, Any] | None:
    """The numbers in a line of `metrics.jsonl`. A table tool adds null or NaN for absent ones."""
    row = {
        tag: value
        for tag, value in record.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }
    return row | {"step": int(row["step"])} if {"step", "seconds"} <= row.keys() else None


def find_runs(folder: Path) -> list[Run]:
    """The runs at or below `folder`, each once, in order of their names."""
    runs = (Run(meta.parent) for meta in walk(folder).files(META))
    return [run for run in runs if run.exists()]
