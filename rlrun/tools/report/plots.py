"""A report's figures, as SVG."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from rlrun.core import formats
from rlrun.tools import figures
from rlrun.tools.margin.result import ACTION_LAG, OBS_LAG
from rlrun.tools.report.analysis import Section
from rlrun.tools.report.statistics import aggregate_curve

_WIDEST_LINEAR_RATIO = 10

Curves = dict[int, list[np.ndarray]]  # each seed's (x, y) rows, by the index of its group


def draw_section(section: Section) -> dict[str, bytes]:
    """The figures that there is data for, by name."""
    groups = dict(enumerate(section.groups))
    learning = {
        label: {
            i: [s.curve[:, [column, 2]] for s in g.seeds if len(s.curve)] for i, g in groups.items()
        }
        for column, label in enumerate(("Environment steps", "Wall time (s)"))
    }
    latency = {
        label: {
            index: [
                np.array(
                    [(point.value, point.return_mean) for point in seed.margin.axes[key].points]
                )
                for seed in group.seeds
                if seed.margin
            ]
            for index, group in groups.items()
        }
        for key, label in ((OBS_LAG, "Observation lag (steps)"), (ACTION_LAG, "Action lag (steps)"))
    }
    drawn = {
        "learning": _draw(
            section, learning, f"Evaluation {section.criterion.metric}", section.threshold
        ),
        "margins": _draw(section, latency, "Return", None),
    }
    return {name: svg for name, svg in drawn.items() if svg}


def _draw(
    section: Section, panels: dict[str, Curves], y_label: str, level: float | None
) -> bytes | None:
    if not any(curves for panel in panels.values() for curves in panel.values()):
        return None
    with figures.styled():
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        cells: Any = figure.subplots(1, len(panels), sharey=True)
        lines = {}
        for axes, (x_label, panel) in zip(cells, panels.items(), strict=True):
            for index, curves in panel.items():
                if curves:
                    x, (middle, low, high) = aggregate_curve(curves)
                    band = (middle, middle) if low is None else (low, high)
                    end = {"marker": "o", "markersize": 3.5, "markevery": [-1]}
                    lines[index] = figures.draw_band(axes, index, x, middle, *band, **end)
            if level is not None:
                axes.axhline(level, color="#64748b", linewidth=0.8, linestyle=":")
            ends = [max(curve[-1, 0] for curve in curves) for curves in panel.values() if curves]
            # On a linear axis, a group that is much shorter than another would be a sliver.
            is_log = level is not None and max(ends) > _WIDEST_LINEAR_RATIO * min(ends)
            axes.set(xlabel=x_label, **({"xscale": "log"} if is_log else {"xlim": (0, None)}))
            axes.xaxis.set_major_formatter(
                FuncFormatter(lambda x, _: formats.count(x) if x >= 1000 else f"{x:g}")
            )
        cells[0].set_ylabel(y_label)
        figures.add_legend(figure, list(lines.values()), [section.groups[i].name for i in lines])
        return figures.rendered(figure, ".svg")
