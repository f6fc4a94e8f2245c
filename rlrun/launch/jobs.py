"""The jobs of a sweep, and the record that lets `rlrun resume` find those that never started."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.keys import flatten, is_under
from rlrun.config.parse import parse_config
from rlrun.config.schema import NEUTRAL_KEYS, Config
from rlrun.errors import UsageError
from rlrun.runs.files import write_json
from rlrun.runs.folder import Run, find_runs
from rlrun.seeds import derive_seed

MANIFEST = "sweep.json"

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


def read_manifest(folder: Path) -> dict[str, dict[str, Any]]:
    """Each job's requested config, by the name of its folder."""
    path = folder / MANIFEST
    try:
        jobs: dict[str, dict[str, Any]] = json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None
    return jobs


def add_to_manifest(folder: Path, jobs: Sequence[Job]) -> None:
    added = {str(job.folder.relative_to(folder)): job.config.plain() for job in jobs if job.config}
    write_json(folder / MANIFEST, read_manifest(folder) | added)


def unstarted_jobs(folder: Path) -> list[Job]:
    """The jobs of all sweeps at or below `folder` that have no run yet."""
    return [
        Job(manifest.parent / name, parse_config(values))
        for manifest in sorted(folder.rglob(MANIFEST))
        for name, values in read_manifest(manifest.parent).items()
        if not Run(manifest.parent / name).exists()
    ]


def jobs_to_resume(folder: Path, changes: dict[str, Any]) -> list[Job]:
    started = [Job(run.path, changes=changes) for run in find_runs(folder)]
    waiting = [Job(job.folder, job.config, changes) for job in unstarted_jobs(folder)]
    if not started + waiting:
        Run.open(folder)  # raises, with the reason
    return started + waiting
