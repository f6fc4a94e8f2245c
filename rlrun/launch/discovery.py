"""Finds the jobs below a folder: its runs, and those that a sweep has yet to start."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rlrun.config.parse import changed, parse_config
from rlrun.config.schema import LENGTH_KEYS
from rlrun.errors import UsageError
from rlrun.launch.jobs import JOURNAL, MANIFEST, TRIALS, Job, Manifest
from rlrun.runs.folder import META, Run
from rlrun.runs.walk import Tree, real_path, walk


def jobs_in(
    folders: Iterable[Path], note: Callable[[str], None], with_trials: bool = True
) -> list[Job]:
    """Each job at or below these folders once. Those that have no run yet have a config."""
    jobs: dict[Path, Job] = {}
    for folder in folders:
        tree = walk(folder)
        trials = [real_path(journal.with_name(TRIALS)) for journal in tree.files(JOURNAL)]
        for real, job in _jobs_by_real_path(folder, tree, note).items():
            if with_trials or real.parent not in trials:
                jobs.setdefault(real, job)
    return list(jobs.values())


def _jobs_by_real_path(folder: Path, tree: Tree, note: Callable[[str], None]) -> dict[Path, Job]:
    """Refuses a folder that holds no job."""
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
    """Every job below `folder`. A new `steps` applies only to those that are shorter."""
    tree = walk(folder)
    if journals := tree.files(JOURNAL):
        raise UsageError(
            f"{journals[0].parent} holds a search. To go on with it, repeat its `rlrun tune` "
            f"command with hydra.sweep.dir={journals[0].parent}"
        )
    # A job may be in the manifests of its sweep and of a folder above. The newest one counts.
    extensions = {
        real_path(path.parent / name): length
        for path in sorted(tree.files(MANIFEST), key=lambda path: path.stat().st_mtime)
        for name, length in Manifest.read(path.parent).extensions.items()
    }
    jobs = _jobs_by_real_path(folder, tree, note).items()
    return [with_changes(job, extensions.get(real, {}) | changes) for real, job in jobs]


def with_changes(job: Job, changes: dict[str, Any]) -> Job:
    """Leaves out a new length that would not make the job any longer."""
    before = job.run.config if job.run.exists() or not job.config else job.config
    after = changed(before, changes)
    idle = {key for key in LENGTH_KEYS if getattr(after, key) == getattr(before, key)}
    idle |= {"steps"} if after.steps < before.steps else set()
    return dataclasses.replace(job, changes={key: changes[key] for key in changes.keys() - idle})
