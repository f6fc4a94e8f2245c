"""The jobs of a sweep, and the record that lets `rlrun resume` find those that never started."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.keys import flatten, is_under
from rlrun.config.parse import changed, parse_config
from rlrun.config.schema import LENGTH_KEYS, NEUTRAL_KEYS, Config
from rlrun.config.upgrade import upgraded_request
from rlrun.errors import UsageError
from rlrun.runs.files import read_json, write_json
from rlrun.runs.folder import META, Run
from rlrun.runs.walk import Tree, real_path, walk
from rlrun.seeds import derive_seed

MANIFEST = "rlrun_sweep.json"
JOURNAL, TRIALS = "study.log", "trials"  # of a search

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
        saved = read_json(path) if path.exists() else {}
        try:
            requests = {name: upgraded_request(x) for name, x in saved.get("requests", {}).items()}
            return cls(folder, requests, dict(saved.get("extensions", {})))
        except (ValueError, AttributeError, TypeError) as error:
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


def jobs_in(
    folders: Iterable[Path], note: Callable[[str], None], with_trials: bool = True
) -> list[Job]:
    """Each job at or below these folders once. Those that have no run yet have a config."""
    jobs: dict[Path, Job] = {}
    for folder in folders:
        tree = walk(folder)
        trials = [real_path(journal.with_name(TRIALS)) for journal in tree.files(JOURNAL)]
        for place, job in _jobs_by_place(folder, tree, note).items():
            if with_trials or place.parent not in trials:
                jobs.setdefault(place, job)
    return list(jobs.values())


def _jobs_by_place(folder: Path, tree: Tree, note: Callable[[str], None]) -> dict[Path, Job]:
    """A folder that holds no job is refused."""
    for problem in tree.problems:
        note(problem)
    started = [Job(meta.parent) for meta in tree.files(META) if Run(meta.parent).exists()]
    unstarted = [
        Job(path.parent / name, parse_config(values))
        for path in tree.files(MANIFEST)
        for name, values in Manifest.read(path.parent).requests.items()
        if not Run(path.parent / name).exists()
    ]
    if not started and not unstarted:
        Run.open(folder)  # raises, with the reason
    return {real_path(job.folder): job for job in started + unstarted}


def jobs_to_resume(
    folder: Path, changes: dict[str, Any], note: Callable[[str], None] = lambda _: None
) -> list[Job]:
    """Every job below `folder`. `steps` extends them, and leaves alone any that is as long."""
    tree = walk(folder)
    if journals := tree.files(JOURNAL):
        raise UsageError(
            f"{journals[0].parent} holds a search. To go on with it, repeat its `rlrun tune` "
            f"command with hydra.sweep.dir={journals[0].parent}"
        )
    # A job may be in the records of its sweep and of a folder above. The latest word counts.
    extensions = {
        real_path(path.parent / name): length
        for path in sorted(tree.files(MANIFEST), key=lambda path: path.stat().st_mtime)
        for name, length in Manifest.read(path.parent).extensions.items()
    }
    jobs = []
    for place, job in _jobs_by_place(folder, tree, note).items():
        own = extensions.get(place, {}) | changes
        before = job.config or job.run.config
        after = changed(before, own)
        if after.steps <= before.steps:
            own.pop("steps", None)
        if after.stop_at_return == before.stop_at_return:
            own.pop("stop_at_return", None)
        jobs.append(Job(job.folder, job.config, own))
    return jobs
