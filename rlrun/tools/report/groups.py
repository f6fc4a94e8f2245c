"""Reads runs, and groups those that differ only in their seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.config.criterion import Criterion
from rlrun.config.keys import flatten, is_under, spell
from rlrun.config.schema import LENGTH_KEYS, MACHINE_KEYS, NEUTRAL_KEYS
from rlrun.config.upgrade import upgraded_request
from rlrun.errors import UsageError
from rlrun.launch.discovery import jobs_in
from rlrun.runs.folder import METRICS, Run, logged_row
from rlrun.runs.lines import read_lines
from rlrun.tools.margin.result import Margin, read_margin

# Keys that are likely to be what the user varied. The rest often just follow from these.
_NAMING_ORDER = (
    "algo.name",
    "latency",
    "policy.name",
    "optim.name",
    "schedule.name",
    "env",
    "randomize",
)
REPEATED = "repeated"
_ENV_KEYS = ("env.name", "env.id", "env.target")


@dataclass(frozen=True)
class Seed:
    path: str
    seed: int | None
    settings: dict[str, Any]
    status: str  # finished, interrupted, failed, unfinished, not started, repeated or unreadable
    problem: str = ""
    steps: int = 0
    delivered: float | None = None  # the delivered policy's value of the report's metric
    reported: dict[str, float] = field(default_factory=dict)  # its success rate and `metrics`
    # Rows of (step, seconds, the metric).
    curve: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    margin: Margin | None = None


@dataclass(frozen=True)
class Group:
    name: str
    seeds: list[Seed]
    other_differences: dict[str, Any]  # from the other groups, beyond those in the name

    @property
    def finished(self) -> list[Seed]:
        return [seed for seed in self.seeds if seed.delivered is not None]


def read_seeds(
    folders: Sequence[Path], criterion: Criterion, note: Callable[[str], None]
) -> list[Seed]:
    # A search picks the luckiest of its trials, so only its fresh seeds are fair to count.
    return [
        Seed(str(job.folder), job.config.seed, _settings(job.config.plain()), "not started")
        if job.config
        else _read(job.run, criterion, note)
        for job in jobs_in(folders, note, with_trials=False)
    ]


def by_environment(seeds: Sequence[Seed]) -> dict[str, list[Group]]:
    """Returns in different environments cannot be compared, so each has groups of its own."""
    sections: dict[str, list[Seed]] = {}
    for seed in seeds:
        name, env_id, target = (seed.settings.get(key) for key in _ENV_KEYS)
        title = (env_id or target) if name in ("gym", "task", "mjlab") else name
        sections.setdefault(title or "unreadable runs", []).append(seed)
    return {title: _grouped(members) for title, members in sorted(sections.items())}


def _grouped(seeds: Sequence[Seed]) -> list[Group]:
    members: dict[str, list[Seed]] = {}
    for seed in seeds:
        members.setdefault(spell(dict(sorted(seed.settings.items()))), []).append(seed)
    variants = [same[0].settings for same in members.values()]
    keys = _distinguishing_keys(variants) or ["algo.name"]
    every_key = {key for variant in variants for key in variant}
    varied = {key for key in every_key if len({spell(each.get(key)) for each in variants}) > 1}
    groups = [
        Group(
            ", ".join(
                f"{key.removesuffix('.name')}={spell(settings[key])}"
                for key in keys
                if key in settings
            )
            or "others",
            _each_seed_once(same),
            {key: value for key, value in settings.items() if key in varied and key not in keys},
        )
        for settings, same in zip(variants, members.values(), strict=True)
    ]
    return sorted(
        groups, key=lambda group: [_sortable(group.seeds[0].settings.get(key)) for key in keys]
    )


def _each_seed_once(seeds: Sequence[Seed]) -> list[Seed]:
    """A second run of a seed is no new evidence. It stays in the list, without its results."""
    ordered = sorted(seeds, key=lambda seed: (seed.seed or 0, seed.delivered is None, seed.path))
    return [
        Seed(seed.path, seed.seed, seed.settings, REPEATED)
        if index and seed.seed is not None and seed.seed == ordered[index - 1].seed
        else seed
        for index, seed in enumerate(ordered)
    ]


def _distinguishing_keys(variants: Sequence[dict[str, Any]]) -> list[str]:
    """A few keys that together tell all the variants apart: each one splits them further."""

    def rank(key: str) -> int:
        places = (place for place, parent in enumerate(_NAMING_ORDER) if is_under(key, [parent]))
        return next(places, len(_NAMING_ORDER))

    chosen: list[str] = []
    labels: list[tuple[str, ...]] = [()] * len(variants)
    for key in sorted(dict.fromkeys(key for variant in variants for key in variant), key=rank):
        finer = [
            (*label, spell(variant.get(key)))
            for label, variant in zip(labels, variants, strict=True)
        ]
        if len(set(finer)) > len(set(labels)):
            chosen, labels = [*chosen, key], finer
    return chosen


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, spell(value))


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    ignored = ("seed", "log_every", *MACHINE_KEYS, *NEUTRAL_KEYS)
    return {key: value for key, value in flatten(values).items() if not is_under(key, ignored)}


def _read(run: Run, criterion: Criterion, note: Callable[[str], None]) -> Seed:
    """Takes the settings as requested, which is all that is known of a job that never started."""
    try:
        recorded, summary = run.config_values, run.summary
        extended = {key: recorded.get(key) for key in LENGTH_KEYS}
        settings = _settings(upgraded_request(run.meta.get("requested", recorded)) | extended)
    except UsageError as error:
        return Seed(str(run), None, {}, "unreadable", str(error))
    curve = _read_curve(run, criterion.tag, note)
    delivered = criterion.in_summary(summary) if run.is_finished else None
    if run.is_finished and delivered is None:
        note(f"{run} did not report {criterion.metric}, so it is left out.")
    success = {key: summary[key] for key in summary.keys() & {"success_rate"}}
    return Seed(
        path=str(run),
        seed=recorded.get("seed"),
        settings=settings,
        status=summary.get("status", "unfinished"),
        problem=summary.get("error", ""),
        steps=summary.get("steps", int(curve[:, 0].max(initial=0))),
        delivered=delivered,
        reported=success | summary.get("metrics", {}),
        curve=curve,
        margin=read_margin(run.path, summary.get("best_step")),
    )


def _read_curve(run: Run, tag: str, note: Callable[[str], None]) -> np.ndarray:
    """In order of steps, since a table tool may have sorted the file by another column."""
    path = run.path / METRICS
    rows = {line.number: logged_row(line) for line in read_lines(path)}
    if broken := [number for number, row in rows.items() if row is None]:
        note(
            f"{path} has {len(broken)} line(s) that cannot be read, from line {broken[0]} on. "
            "The curve leaves them out."
        )
    points = sorted(
        (row["step"], row["seconds"], row[tag]) for row in rows.values() if row and tag in row
    )
    if run.is_finished and not points:
        note(f"{path} is missing or has no {tag}. The curves and times leave this run out.")
    return np.array(points).reshape(-1, 3)
