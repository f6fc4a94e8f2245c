"""Plays the same episodes under many conditions, as few batches as the simulator allows."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.config.keys import with_values
from rlrun.config.latency import ERRORS
from rlrun.config.schema import Conditions, Config
from rlrun.config.section import settled
from rlrun.config.span import MAX_LAG_STEPS, in_steps
from rlrun.core.display import Display
from rlrun.core.noise import Random
from rlrun.core.observations import MASK, Observations
from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError
from rlrun.latency.history import longest_lag
from rlrun.policy import Memory, Policy
from rlrun.policy.normalizer import Normalizer
from rlrun.rollout.evaluation import Evaluator
from rlrun.rollout.score import Score
from rlrun.sim.contract import Spec
from rlrun.tools.margin.result import ACTION_LAG, OBS_LAG, Axis, LagGrid, Margin, Point
from rlrun.tools.trained import Trained

NOISE_LEVELS = (0, 0.01, 0.03, 0.1, 0.3, 1)
FACTORS = (0.5, 0.7, 0.85, 1, 1.15, 1.3, 1.5, 2)
AMOUNTS = {"m": (0, 0.005, 0.01, 0.02, 0.05, 0.1), "m/s": (0, 0.25, 0.5, 1, 1.5, 2, 3)}

_USUAL_MAX_LAG = 8
_LAGS_PER_CURVE = 17
_LAGS_PER_GRID = 5
_WAVES_PER_BATCH = 4
_Z_95 = 1.96
_TITLES = {"com": "Shift of the centre of mass", "kp": "Servo kp", "kv": "Servo kv"}


class Condition(NamedTuple):
    """A change from the training conditions. None leaves a lag as it was in training."""

    obs_lag: float | None = None
    action_lag: float | None = None
    error: tuple[str, float] | None = None  # a sensor's, in units of each observed value's spread
    parameter: tuple[str, float] | None = None


def measure_margin(trained: Trained, name: str, max_lag: int | None, display: Display) -> Margin:
    spec = trained.simulator.spec
    if max_lag is None:
        max_lag = min(
            MAX_LAG_STEPS, max(_USUAL_MAX_LAG, 2 * longest_lag(trained.config.latency, spec))
        )
    lags, grid_lags = _spaced(max_lag, _LAGS_PER_CURVE), _spaced(max_lag, _LAGS_PER_GRID)
    latency = trained.config.latency
    obs_lags, action_lags = (
        sorted({*lags, *in_steps("lag", link.lag, spec.dt)[:2]})
        for link in (latency.obs, latency.action)
    )
    axes: dict[str, tuple[str, str, dict[float, Condition]]] = {
        OBS_LAG: ("Observation lag", "steps", {lag: Condition(obs_lag=lag) for lag in obs_lags}),
        ACTION_LAG: (
            "Action lag",
            "steps",
            {lag: Condition(action_lag=lag) for lag in action_lags},
        ),
    }
    for error in ERRORS if any(trained.policy.obs_layout.columns_of("real")) else ():
        levels: dict[float, Condition] = {
            std: Condition(error=(error, std) if std else None) for std in NOISE_LEVELS
        }
        axes[error] = (f"Observation {error}", "std", levels)
    for key in _swept_parameters(trained.config.conditions, spec):
        part, _, parameter = key.rpartition(".")
        unit = spec.amounts.get(parameter, "factor")
        title = _TITLES.get(parameter, parameter.replace("_", " ").capitalize())
        values: dict[float, Condition] = {
            x: Condition(parameter=(key, x)) for x in AMOUNTS.get(unit, FACTORS)
        }
        axes[key] = (f"{title} of {part}" if part else title, unit, values)
    cells = [[Condition(obs, action) for action in grid_lags] for obs in grid_lags]
    wanted = itertools.chain([Condition()], *(axis[2].values() for axis in axes.values()), *cells)
    scores = _play(trained, list(dict.fromkeys(wanted)), name, display)

    reference, floor = scores[Condition()], _without_control(trained)
    gains = reference.returns - floor.returns
    is_better = gains.mean() > _half_width(gains)

    def relative(score: Score) -> float | None:
        return (score.mean - floor.mean) / (reference.mean - floor.mean) if is_better else None

    def point(value: float, condition: Condition) -> Point:
        score, half = scores[condition], _half_width(scores[condition].returns)
        interval = (score.mean - half, score.mean + half)
        return Point(
            value=value,
            return_mean=score.mean,
            interval=interval,
            score=relative(score),
            success_rate=score.success_rate,
            metrics=score.metrics,
        )

    return Margin(
        run=name,
        step=trained.step,
        episodes=len(gains),
        reference_return=reference.mean,
        no_control_return=floor.mean,
        reference_success_rate=reference.success_rate,
        reference_metrics=reference.metrics,
        metric=trained.config.eval.metric,
        axes={
            key: Axis(
                title=title,
                unit=unit,
                dt=spec.dt,
                points=[*itertools.starmap(point, tests.items())],
            )
            for key, (title, unit, tests) in axes.items()
        },
        lag_grid=LagGrid(
            lags=list(grid_lags),
            return_mean=[[scores[cell].mean for cell in row] for row in cells],
            score=[[relative(scores[cell]) for cell in row] for row in cells],
        ),
    )


def _swept_parameters(trained_with: Conditions, spec: Spec) -> list[str]:
    """All that the env offers, and the parts that the run drew, where they are not the whole."""
    of_parts = [
        key
        for key in trained_with.randomize
        if "." in key and (not key.startswith("each.") or key.removeprefix("each.") in spec.amounts)
    ]
    return sorted([*spec.parameters, *of_parts], key=lambda x: x.rpartition(".")[2] in spec.amounts)


def _spaced(highest: int, most: int) -> list[int]:
    """At most `most` evenly spaced whole numbers from 0 to `highest`."""
    if not 1 <= highest <= MAX_LAG_STEPS:
        raise UsageError(f"--max-lag {highest} must be from 1 to {MAX_LAG_STEPS} steps.")
    return sorted({*range(0, highest, math.ceil(highest / (most - 1))), highest})


def _half_width(values: np.ndarray) -> float:
    return _Z_95 * float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def _play(
    trained: Trained, conditions: Sequence[Condition], name: str, display: Display
) -> dict[Condition, Score]:
    config = trained.config
    scores: dict[Condition, Score] = {}
    episodes, widest = settled(config.eval.episodes), trained.simulator.spec.widest_batch
    per_batch = _WAVES_PER_BATCH * widest // min(episodes, widest)
    per_batch = 1 if trained.simulator.spec.is_single else per_batch
    spread = _observation_spread(trained)
    for start in range(0, len(conditions), per_batch):
        display.busy(f"{name}: {start} of {len(conditions)} conditions, {episodes} episodes each")
        batch = conditions[start : start + per_batch]
        levels = [dict([each.error] if each.error else []) for each in batch]
        errors = {
            kind: torch.tensor([each.get(kind, 0.0) for each in levels])[:, None] * spread
            for kind in ERRORS
        }
        evaluator = Evaluator(
            trained.policy,
            trained.simulator,
            [_variant(config, condition) for condition in batch],
            trained.settings,
            extra_errors={kind: sizes for kind, sizes in errors.items() if sizes.any()},
        )
        with contextlib.closing(evaluator):
            scores.update(zip(batch, evaluator.scores("fresh"), strict=True))
    return scores


def _variant(config: Config, condition: Condition) -> Conditions:
    values: dict[str, object] = {}
    if condition.obs_lag is not None:
        links = ["obs", *(f"sensors.{name}" for name in config.latency.sensors)]
        values |= {f"latency.{link}.lag": condition.obs_lag for link in links}
    if condition.action_lag is not None:
        values["latency.action.lag"] = condition.action_lag
    if condition.parameter:
        values[f"randomize.{condition.parameter[0]}"] = condition.parameter[1]
    return Config.model_validate(with_values(config.plain(), values)).conditions


def _observation_spread(trained: Trained) -> torch.Tensor:
    """Each observed value's standard deviation while the policy plays as it was trained to."""
    width = trained.policy.obs_layout.width
    if not width:
        return torch.zeros(0)
    with torch.device(trained.policy.weights.device):
        statistics = Normalizer([True] * width)
    trained.score(statistics=statistics)
    return statistics.variance.sqrt().float().cpu()


class _IdlePolicy(Policy):
    """Holds the middle of its range, or its first discrete action that is allowed."""

    def forward(
        self,
        obs: Observations,
        memory: Memory,
        weights: Tensors | None = None,
        random: Random | None = None,
    ) -> tuple[Tensor, Memory]:
        envs = len(next(iter(obs.values())))
        action = self.head.action(self.weights.new_zeros(envs, self.head.size))
        if self.is_masked:
            action = self.head.action_layout.made_legal(action, obs[MASK])
        return action, memory


def _without_control(trained: Trained) -> Score:
    with torch.device(trained.policy.weights.device):
        idle = _IdlePolicy.from_stored(trained.policy.stored())
    return dataclasses.replace(trained, policy=idle).score()
