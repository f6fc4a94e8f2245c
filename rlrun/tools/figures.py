"""The look that all figures share, and how they become files."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_COLOURS = ("#2563eb", "#ea7317", "#0f9d76", "#c026a3", "#7c5c1e", "#0ea5e9", "#dc2626", "#64748b")
_DASHES = ("-", "--", ":", "-.")
_STYLE = {
    "text.parse_math": False,  # a name with dollar signs is still a name
    "svg.fonttype": "none",
    "svg.hashsalt": "rlrun",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield


def draw_band(axes: Any, index: int, x: Any, middle: Any, low: Any, high: Any, **line: Any) -> Any:
    """Series number `index` as a line within a band. Returns the line, for a legend."""
    colour, dash = _COLOURS[index % len(_COLOURS)], _DASHES[index // len(_COLOURS) % len(_DASHES)]
    axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    return axes.plot(x, middle, color=colour, linestyle=dash, linewidth=1.6, **line)[0]


def add_legend(figure: Figure, lines: Sequence[Any], names: Sequence[str]) -> None:
    columns = max(1, min(len(names), 90 // (max(map(len, names)) + 6)))
    figure.legend(lines, names, loc="outside upper center", ncols=columns)


def rendered(figure: Figure, suffix: str) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=suffix.lstrip("."), dpi=130)
    return data.getvalue()
