"""Draws margins: a curve for each axis with all runs together, and each run's map of both lags."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rlrun.core import formats
from rlrun.tools import figures
from rlrun.tools.margin.result import KEPT, OBS_LAG, Axis, Margin

_COLUMNS = 3


def draw_margins(margins: Sequence[Margin], suffix: str) -> bytes:
    keys = list(dict.fromkeys(key for margin in margins for key in margin.axes))
    panels = len(keys) + len(margins)
    rows = math.ceil(panels / _COLUMNS)
    with figures.styled():
        figure = Figure(figsize=(3.7 * _COLUMNS, 2.7 * rows + 0.3), layout="constrained")
        cells = [figure.add_subplot(rows, _COLUMNS, index + 1) for index in range(panels)]
        lines = {}
        for key, axes in zip(keys, cells, strict=False):
            # Milliseconds and steps cannot share an axis.
            in_ms = all(margin.axes[key].dt for margin in margins if key in margin.axes)
            for index, margin in enumerate(margins):
                if key in margin.axes:
                    lines[index] = _draw_curve(axes, index, margin, margin.axes[key], in_ms)
        for margin, axes in zip(margins, cells[len(keys) :], strict=True):
            _draw_lag_grid(axes, margin)
        figures.add_legend(figure, [lines[i] for i in sorted(lines)], [m.run for m in margins])
        return figures.rendered(figure, suffix)


def _draw_curve(axes: Any, index: int, margin: Margin, axis: Axis, in_ms: bool) -> Any:
    values = np.array([point.value for point in axis.points])
    unit = {"std": "share of each value's spread", "factor": "times nominal"}.get(
        axis.unit, axis.unit
    )
    if axis.unit == "steps" and in_ms and axis.dt:
        values, unit = 1000 * axis.dt * values, "ms"
    if axis.unit == "std":
        axes.set_xticks(range(len(values)), [f"{value:.0%}" for value in values])
        values = np.arange(len(values))
    low, high = zip(*(point.interval for point in axis.points), strict=True)
    means = [point.return_mean for point in axis.points]
    line = figures.draw_band(axes, index, values, means, low, high, marker="o", markersize=3)
    floor, gain = margin.no_control_return, margin.reference_return - margin.no_control_return
    axes.axhline(floor + KEPT * gain, color=line.get_color(), linewidth=0.7, linestyle=":")
    axes.update_datalim([(values[0], floor)])
    axes.set(xlabel=f"{axis.title} ({unit})", ylabel="Return")
    return line


def _draw_lag_grid(axes: Any, margin: Margin) -> None:
    grid, lag_axis = margin.lag_grid, margin.axes[OBS_LAG]
    shades = np.nan_to_num(np.array(grid.score, dtype=float))
    axes.imshow(shades, origin="lower", cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
    for (row, column), shade in np.ndenumerate(shades):
        mean = grid.return_mean[row][column]
        text = f"{mean:.0f}" if abs(mean) >= 10 else formats.score(mean)
        colour = "white" if shade > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, in_layout=False)
    labels = [lag_axis.label(lag, with_unit=False) for lag in grid.lags]
    unit = "ms" if lag_axis.dt else "steps"
    axes.set_xticks(range(len(labels)), labels)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=f"Action lag ({unit})", ylabel=f"Observation lag ({unit})")
    axes.set_title(
        f"Return of {margin.run if len(margin.run) < 36 else '…' + margin.run[-34:]}", fontsize=9
    )
    axes.grid(False)
