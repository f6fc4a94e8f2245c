"""Statistics that stay honest with a handful of seeds (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

_RESAMPLES = 2000
_CURVE_POINTS = 60


class Estimate(NamedTuple):
    """An interquartile mean with its 95% bootstrap interval. One seed gives no interval."""

    value: Any
    low: Any | None
    high: Any | None


def _iqm(values: np.ndarray, axis: int = -1) -> Any:
    return stats.trim_mean(values, 0.25, axis=axis)


def interquartile_mean(values: np.ndarray) -> Estimate:
    """Over the last axis, which holds the seeds."""
    if values.shape[-1] < 2:
        return Estimate(_iqm(values), None, None)
    interval = stats.bootstrap(
        (values,),
        _iqm,
        n_resamples=_RESAMPLES,
        batch=200,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(_iqm(values), interval.low, interval.high)


def probability_of_beating(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The chance that one of our seeds beats one of theirs, a tie counting half."""
    ranks = stats.rankdata([*ours, *theirs])[: len(ours)]
    return float((ranks.sum() - len(ours) * (len(ours) + 1) / 2) / (len(ours) * len(theirs)))


def aggregate_curve(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, Estimate]:
    """(x, y) curves on one grid. A seed that ended early stays in, at its last value."""
    start, end = max(curve[0, 0] for curve in curves), max(curve[-1, 0] for curve in curves)
    grid = np.linspace(start, end, _CURVE_POINTS)
    values = np.stack([np.interp(grid, *curve.T) for curve in curves], axis=1)
    return grid, interquartile_mean(values)


def median_with_misses(values: Sequence[float | None]) -> float | None:
    """The median, where None is a seed that never got there and counts as slower than any."""
    median = float(np.median([np.inf if value is None else value for value in values] or np.inf))
    return median if np.isfinite(median) else None
