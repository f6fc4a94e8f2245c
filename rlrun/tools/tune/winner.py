"""Scores the best trials again on fresh seeds, and writes the winner as a config."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from optuna.trial import FrozenTrial

from rlrun.config.yaml_files import as_yaml
from rlrun.core.files import write_atomically
from rlrun.launch.jobs import Job
from rlrun.tools.tune.objective import Objective
from rlrun.tools.tune.search import Search

WINNER = "best"

_FRESH_SEEDS_FROM = 1_000_000  # beyond any trial's


@dataclass(frozen=True)
class Finalist:
    """One of the best trials, to be scored anew, since its own value includes its luck."""

    trial: FrozenTrial
    jobs: list[Job]
    objective: Objective

    @property
    def values(self) -> list[float]:
        return [self.objective.of(job.run) for job in self.jobs if job.run.is_finished]


def choose_finalists(search: Search, count: int, seeds: int) -> list[Finalist]:
    finalists, first_seed = [], search.seed + _FRESH_SEEDS_FROM
    for trial in search.best_trials(count):
        overrides = search.space.overrides(trial.params)
        jobs = [
            Job(
                search.folder / "finalists" / f"{trial.number:03d},seed={seed}",
                search.make_config([*overrides, f"seed={seed}"]),
            )
            for seed in range(first_seed, first_seed + seeds)
        ]
        finalists.append(Finalist(trial, jobs, search.objective))
    return finalists


def ranked(finalists: list[Finalist]) -> list[Finalist]:
    """Best first. A setting that failed on some seeds ranks below every one that did not."""

    def rank(finalist: Finalist) -> tuple[int, float]:
        values = finalist.values
        return -len(values), finalist.objective.sort_key(statistics.fmean(values))

    return sorted((each for each in finalists if each.values), key=rank)


def write_winner(winner: Finalist, folder: Path) -> Path:
    """Writes every key, so that no recipe or other file can alter it."""
    config = winner.jobs[0].config
    assert config is not None
    path = folder / f"{WINNER}.yaml"
    write_atomically(path, as_yaml(config.plain() | {"seed": 0}))
    return path
