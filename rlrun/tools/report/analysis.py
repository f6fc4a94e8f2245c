"""Works out a report's tables for the groups of one environment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.config.criterion import Criterion
from rlrun.config.keys import spell
from rlrun.tools.margin.result import ACTION_LAG, OBS_LAG
from rlrun.tools.report.groups import REPEATED, Group, Seed
from rlrun.tools.report.statistics import (
    interquartile_mean,
    median_with_misses,
    probability_of_beating,
)

# Every pair of groups is compared, so with very many only the best are.
MOST_COMPARED = 12
_THRESHOLD_SHARE = 0.9

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    key: str
    title: str
    note: str
    columns: dict[str, str]  # each column's heading, by its key in the rows
    rows: list[dict[str, Cell]]


@dataclass(frozen=True)
class Section:
    environment: str
    groups: list[Group]  # those that are drawn and compared
    criterion: Criterion
    threshold: float | None
    tables: list[Table]

    def plain(self) -> dict[str, Any]:
        facts = {
            "environment": self.environment,
            "metric": self.criterion.metric,
            "threshold": self.threshold,
        }
        return facts | {table.key: table.rows for table in self.tables}


def analyse(
    environment: str, groups: Sequence[Group], criterion: Criterion, threshold: float | None
) -> Section:
    threshold = _default_threshold(groups, criterion) if threshold is None else threshold
    summary = _summary(groups, criterion, threshold)
    merit = {
        row["group"]: criterion.merit(None if row["iqm"] is None else float(row["iqm"]))
        for row in summary.rows
    }
    best = set(sorted(merit, key=merit.__getitem__, reverse=True)[:MOST_COMPARED])
    compared = [group for group in groups if group.name in best]
    tables = [
        summary,
        _comparisons(compared, criterion),
        _reported(groups),
        _differences(groups),
        _margins(groups),
        _runs(groups, criterion.metric),
    ]
    return Section(environment, compared, criterion, threshold, tables)


def _default_threshold(groups: Sequence[Group], criterion: Criterion) -> float | None:
    """The runs' own goal, or else most of the way from the worst evaluation to the best group."""
    seeds = [seed for group in groups for seed in group.seeds if len(seed.curve)]
    goals = {_own_goal(seed, criterion.metric) for seed in seeds}
    if len(goals) == 1 and None not in goals:
        return goals.pop()
    medians = [np.median(_values(group)) for group in groups if group.finished]
    if not medians or not seeds:
        return None
    worst = min((value for seed in seeds for value in seed.curve[:, 2]), key=criterion.merit)
    return float(worst + _THRESHOLD_SHARE * (max(medians, key=criterion.merit) - worst))


def _own_goal(seed: Seed, metric: str) -> float | None:
    goal = (
        seed.settings.get("stop_at_metric") if seed.settings.get("eval.metric") == metric else None
    )
    return seed.settings.get("stop_at_return") if goal is None and metric == "return" else goal


def _values(group: Group) -> list[float]:
    return [seed.delivered for seed in group.seeds if seed.delivered is not None]


def _can_be_timed(seed: Seed) -> bool:
    """A seed that may yet go on, or whose log is lost, has not missed the threshold."""
    return seed.status == "failed" or (seed.status == "finished" and len(seed.curve) > 0)


def _first_reached(
    seed: Seed, criterion: Criterion, threshold: float | None, column: int
) -> float | None:
    reached = (row for row in seed.curve if criterion.reaches(row[2], threshold))
    return next((float(row[column]) for row in reached), None)


def _summary(groups: Sequence[Group], criterion: Criterion, threshold: float | None) -> Table:
    rows = []
    for group in groups:
        returns = _values(group)
        estimate = interquartile_mean(np.array(returns)) if returns else (None, None, None)
        others = Counter(seed.status for seed in group.seeds if seed.delivered is None)
        timed = [seed for seed in group.seeds if _can_be_timed(seed)]
        steps, seconds = (
            [_first_reached(seed, criterion, threshold, column) for seed in timed]
            for column in (0, 1)
        )
        row: dict[str, Cell] = {
            "group": group.name,
            "not_finished": ", ".join(f"{count} {status}" for status, count in others.items()),
            "seeds": sum(seed.status != REPEATED for seed in group.seeds),
            "finished": len(returns),
        }
        for key, value in zip(("iqm", "iqm_low", "iqm_high"), estimate, strict=True):
            row[key] = None if value is None else float(value)
        median_steps = median_with_misses(steps)
        row["reached"] = sum(value is not None for value in steps)
        row["steps_to_threshold"] = median_steps and round(median_steps)
        row["seconds_to_threshold"] = median_with_misses(seconds)
        rows.append(row)
    columns = {
        "group": "Group",
        "not_finished": "Left out",
        "seeds": "Seeds",
        "finished": "Finished",
        "iqm": "IQM",
        "iqm_low": "95% low",
        "iqm_high": "95% high",
        "reached": "Reached",
        "steps_to_threshold": "Steps to it",
        "seconds_to_threshold": "Seconds to it",
    }
    note = (
        "A run delivers its best checkpoint, which need not be where its curve ends, and scores it "
        "on fresh episodes. This is the interquartile mean (IQM) over the finished seeds, with a "
        "bootstrap interval."
    )
    if threshold is not None:
        note += (
            f" The last columns are about an {criterion.tag} of {threshold:.4g}. They are "
            "medians over the finished and failed seeds, empty unless more than half reached it."
        )
    return Table(
        "groups", f"{_title(criterion.metric)} of the delivered policy", note, columns, rows
    )


def _title(metric: str) -> str:
    return metric if "/" in metric else metric.replace("_", " ").capitalize()


def _reported(groups: Sequence[Group]) -> Table:
    rows: list[dict[str, Cell]] = []
    seeds = [seed for group in groups for seed in group.finished]
    for name in dict.fromkeys(name for seed in seeds for name in seed.reported):
        for group in groups:
            if values := [each.reported[name] for each in group.finished if name in each.reported]:
                iqm = float(interquartile_mean(np.array(values))[0])
                rows.append({"metric": name, "group": group.name, "seeds": len(values), "iqm": iqm})
    columns = {"metric": "Value", "group": "Group", "seeds": "Seeds", "iqm": "IQM"}
    note = "Of the delivered policies. --metric makes any of these the subject of the report."
    return Table("reported", "What the env reports", note, columns, rows)


def _comparisons(groups: Sequence[Group], criterion: Criterion) -> Table:
    rows: list[dict[str, Cell]] = []
    scored = [group for group in groups if group.finished]
    for index, first in enumerate(scored):
        for second in scored[index + 1 :]:
            chance = probability_of_beating(
                *([*map(criterion.merit, _values(each))] for each in (first, second))
            )
            winner, loser = (first, second) if chance >= 0.5 else (second, first)
            rows.append(
                {"group": winner.name, "other": loser.name, "probability": max(chance, 1 - chance)}
            )
    columns = {"group": "Group", "other": "Beats", "probability": "Probability"}
    note = (
        "The chance that a finished seed of one group beats one of the other. 0.5 is no difference."
    )
    return Table("comparisons", "Which is better", note, columns, rows)


def _differences(groups: Sequence[Group]) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "group": group.name,
            "settings": ", ".join(
                f"{key}={spell(x)}" for key, x in group.other_differences.items()
            ),
        }
        for group in groups
        if group.other_differences
    ]
    note = "The groups also differ in these settings, which their names leave out."
    return Table(
        "differences", "Other differences", note, {"group": "Group", "settings": "Settings"}, rows
    )


def _margins(groups: Sequence[Group]) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "group": group.name,
            "seed": seed.seed,
            "overrides": " ".join(seed.margin.overrides),
            **{key: seed.margin.axes[key].verdict for key in (OBS_LAG, ACTION_LAG)},
        }
        for group in groups
        for seed in group.seeds
        if seed.margin
    ]
    columns = {
        "group": "Group",
        OBS_LAG: "Observation lag",
        ACTION_LAG: "Action lag",
        "overrides": "Measured with",
        "seed": "Seed",
    }
    return Table(
        "margins", "Latency margins", "For the runs that rlrun margin has measured.", columns, rows
    )


def _runs(groups: Sequence[Group], metric: str) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "group": group.name,
            "folder": seed.path,
            "status": seed.status,
            "problem": seed.problem,
            "seed": seed.seed,
            "steps": seed.steps,
            metric: seed.delivered,
        }
        for group in groups
        for seed in group.seeds
    ]
    columns = {key: _title(key) for key in rows[0]}
    return Table(
        "runs",
        "Every run",
        f"The {metric} is the delivered policy's, on fresh episodes.",
        columns,
        rows,
    )
