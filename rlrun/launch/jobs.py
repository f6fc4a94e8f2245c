"""The jobs of a sweep, and the manifest that lets `rlrun resume` find those that never started."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.keys import flatten, is_under
from rlrun.config.schema import LENGTH_KEYS, NEUTRAL_KEYS, Config
from rlrun.config.upgrade import upgraded_request
from rlrun.core.files import read_json, write_json
from rlrun.core.seeds import derive_seed
from rlrun.errors import UsageError
from rlrun.runs.folder import Run

MANIFEST = "rlrun_sweep.json"
JOURNAL, TRIALS = "study.log", "trials"  # a search's study file, and its folder of trials

_LONGEST_NAME = 120


@dataclass(frozen=True)
class Job:
    """Trains `config` in `folder` or, without a config, resumes the run there with `changes`."""

    folder: Path
    config: Config | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    overrides: Sequence[str] = ()  # for a launcher, which composes the config from them

    @property
    def run(self) -> Run:
        return Run(self.folder)

    @property
    def has_work(self) -> bool:
        return not self.run.is_finished or any(
            key in self.changes for key in (*LENGTH_KEYS, "loggers")
        )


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
    """A sweep's list of jobs. Both maps are keyed by the name of a job's folder."""

    folder: Path
    requests: dict[str, dict[str, Any]]
    # The new lengths that `rlrun resume` was given, in case it stops before it reaches a job.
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
