"""A measured margin as plain data, and the verdicts drawn from it."""

import itertools
from pathlib import Path

from pydantic import BaseModel, computed_field

FILE = "margin.json"
KEPT = 0.9

OBS_LAG, ACTION_LAG = "obs_lag", "action_lag"


class Point(BaseModel):
    value: float
    return_mean: float
    interval: tuple[float, float]  # 95%, of the mean
    # 1 is the return under the training conditions, and 0 the return without control.
    score: float | None
    success_rate: float | None = None
    metrics: dict[str, float] = {}


class Axis(BaseModel):
    title: str
    unit: str  # of the points' values: steps, std, factor, m or m/s
    dt: float | None = None
    points: list[Point]

    @property
    def unit_label(self) -> str:
        steps = " ms" if self.dt else " steps"
        labels = {"steps": steps, "std": "% of its spread", "factor": " times nominal"}
        return labels.get(self.unit, f" {self.unit}")

    def label(self, value: float, with_unit: bool = True) -> str:
        scale = {"steps": 1000 * self.dt if self.dt else 1, "std": 100}.get(self.unit, 1)
        return f"{scale * value:.6g}{self.unit_label if with_unit else ''}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kept(self) -> list[tuple[float, float]]:
        """The ranges of tested values that keep the score. They need not start at zero."""
        stretches = []
        for keeps, group in itertools.groupby(
            self.points, lambda point: (point.score or 0) >= KEPT
        ):
            if keeps:
                values = [point.value for point in group]
                stretches.append((values[0], values[-1]))
        return stretches

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.points[0].score is None:
            return "has no score to keep, being no better than no control"
        if not self.kept:
            return f"keeps {KEPT:.0%} of its score at none of the values tested"
        parts = [
            f"at {self.label(low)}"
            if low == high
            else f"from {self.label(low, False)} to {self.label(high)}"
            for low, high in self.kept
        ]
        edge = " (the most tested)" if self.kept[-1][1] == self.points[-1].value else ""
        return f"keeps {KEPT:.0%} of its score {' and '.join(parts)}{edge}"


class LagGrid(BaseModel):
    lags: list[float]
    return_mean: list[list[float]]  # [observation lag][action lag]
    score: list[list[float | None]]


class Margin(BaseModel):
    run: str
    step: int
    episodes: int
    overrides: list[str] = []
    reference_return: float
    no_control_return: float
    reference_success_rate: float | None = None
    reference_metrics: dict[str, float] = {}
    metric: str = "return"  # the run's `eval.metric`, which the tables also show
    axes: dict[str, Axis]
    lag_grid: LagGrid


def read_margin(folder: Path, step: int | None) -> Margin | None:
    """The margin that was measured for the policy of this step, if there is a sound one."""
    try:
        margin = Margin.model_validate_json((folder / FILE).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    return margin if margin.step == step else None
