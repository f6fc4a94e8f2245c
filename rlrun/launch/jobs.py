"""The jobs of a sweep, and the record that lets `rlrun resume` find those that never started."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.keys import flatten, is_under
from rlrun.config.parse import changed, parse_config
from rlrun.config.schema import LENGTH_KEYS, NEUTRAL_KEYS, Config
from rlrun.errors import UsageError
from rlrun.runs.files import write_json
from rlrun.runs.folder import Run, find_runs
from rlrun.seeds import derive_seed

MANIFEST = "rlrun_sweep.json"
JOURNAL = "study.log"  # of a search

_LONGEST_NAME = 120


@dataclass(frozen=True)
class Job:
    """Trains `config` in `folder` or, without a config, resumes the run there with `changes`."""

    folder: Path
    config: Config | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    overrides: Sequence[str] = ()  # that make the config, for a launcher that composes it anew

    @property
    def run(self) -> Run:
        return Run(self.folder)

    @property
    def has_work(self) -> bool:
        return not self.run.is_finished or any(key in self.changes for key in LENGTH_KEYS)


def identity(values: dict[str, Any]) -> str:
    """Equal for requests that make the same run."""
    flat = {key: value for key, value in flatten(values).items() if not is_under(key, NEUTRAL_KEYS)}
    return json.dumps(flat, sort_keys=True)


def folder_name(settings: Sequence[str]) -> str:
    """A name for `key=value` settings that is safe in any file system and shell."""
    exact = ",".join(settings)
    safe = re.sub(r"[^\w.,=+-]+", "_", exact.replace("[", "").replace("]", ""))
    if len(safe.encode()) <= _LONGEST_NAME and safe == exact.replace("[", "").replace("]", ""):
        return safe
    return f"{safe[: _LONGEST_NAME // 2]}_{derive_seed(exact) % 16**6:06x}"


@dataclass
class Manifest:
    """A sweep's own record. Both maps go by the name of a job's folder."""

    folder: Path
    requests: dict[str, dict[str, Any]]
    # What `rlrun resume` was told about a job's length, in case it is stopped before that job.
    extensions: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {}
            return cls(folder, dict(saved.get("requests", {})), dict(saved.get("extensions", {})))
        except (OSError, ValueError, AttributeError, TypeError) as error:
            raise UsageError(f"{path} cannot be read: {error}") from None

    def record(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            name = str(job.folder.relative_to(self.folder))
            if job.config:
                self.requests.setdefault(name, job.config.plain())
            if length := {key: job.changes[key] for key in LENGTH_KEYS if key in job.changes}:
                self.extensions[name] = length
        write_json(
            self.folder / MANIFEST, {"requests": self.requests, "extensions": self.extensions}
        )


def unstarted_jobs(folder: Path) -> list[Job]:
    """The jobs of all sweeps at or below `folder` that have no run yet."""
    return [
        Job(path.parent / name, parse_config(values))
        for path in sorted(folder.rglob(MANIFEST))
        for name, values in Manifest.read(path.parent).requests.items()
        if not Run(path.parent / name).exists()
    ]


def jobs_to_resume(folder: Path, changes: dict[str, Any]) -> list[Job]:
    """Every job below `folder`. `steps` extends them, and leaves alone any that is as long."""
    if search := next(folder.rglob(JOURNAL), None):
        raise UsageError(
            f"{search.parent} holds a search. To go on with it, repeat its `rlrun tune` command "
            f"with hydra.sweep.dir={search.parent}"
        )
    found = [Job(run.path) for run in find_runs(folder)] + unstarted_jobs(folder)
    if not found:
        Run.open(folder)  # raises, with the reason
    extensions, jobs = Manifest.read(folder).extensions, []
    for job in found:
        own = extensions.get(str(job.folder.relative_to(folder)), {}) | changes
        before = job.config or job.run.config
        after = changed(before, own)
        if after.steps <= before.steps:
            own.pop("steps", None)
        if after.stop_at_return == before.stop_at_return:
            own.pop("stop_at_return", None)
        jobs.append(Job(job.folder, job.config, own))
    return jobs
