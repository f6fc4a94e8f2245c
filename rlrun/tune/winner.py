"""Scores the best trials again on fresh seeds, and writes the winner as a config."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import yaml
from optuna.trial import FrozenTrial

from rlrun.config.catalogue import choices_in
from rlrun.config.compose import compose_values
from rlrun.config.keys import differing_keys, flatten, with_values
from rlrun.launch.jobs import Job
from rlrun.runs.files import write_atomically
from rlrun.tune.objective import Objective
from rlrun.tune.search import Search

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
    return sorted(
        (each for each in finalists if each.values),
        key=lambda each: (-len(each.values), each.objective.ranked(statistics.fmean(each.values))),
    )


def write_winner(winner: Finalist, folder: Path) -> Path:
    """As changes to rlrun's own options, so that it needs none of the user's other files."""
    config = winner.jobs[0].config
    assert config is not None
    values = config.model_copy(update={"seed": 0}).plain()
    choices = choices_in(values)
    differing = differing_keys(
        compose_values([f"{key}={name}" for key, name in choices.items()]), values
    )
    changes = {key: value for key, value in flatten(values).items() if key in differing}
    defaults = [
        "train",
        *({f"override {group}": name} for group, name in choices.items()),
        "_self_",
    ]
    text = yaml.safe_dump(
        {"defaults": defaults} | with_values({}, changes), sort_keys=False, allow_unicode=True
    )
    path = folder / f"{WINNER}.yaml"
    write_atomically(path, text.encode())
    return path
