"""The search space: Hydra's sweep syntax as Optuna's distributions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import Trial
from pydantic import ValidationError

from rlrun.config.algo import CustomAlgoConfig
from rlrun.config.keys import with_values
from rlrun.config.parse import algorithm_settings, custom_settings_class, parse_config
from rlrun.config.schema import Config
from rlrun.errors import UsageError


@dataclass(frozen=True)
class Space:
    fixed: list[str]  # overrides that every trial gets
    distributions: dict[str, BaseDistribution]

    def overrides(self, values: dict[str, Any]) -> list[str]:
        rounded = {key: f"{x:.7g}" if isinstance(x, float) else x for key, x in values.items()}
        return [*self.fixed, *(f"{key}={value}" for key, value in rounded.items())]

    def draw(self, trial: Trial) -> dict[str, Any]:
        """The trial's values. Any that it had drawn before a kill stay."""
        return {key: _suggest(trial, key, each) for key, each in self.distributions.items()}

    def extremes(self) -> list[dict[str, Any]]:
        """Tries each key's choices, or both its ends, with the other keys at their first."""
        values = {key: _extremes(distribution) for key, distribution in self.distributions.items()}
        first = {key: options[0] for key, options in values.items()}
        return [first] + [first | {key: value} for key in values for value in values[key][1:]]


def space_of(overrides: Sequence[Override], base: dict[str, Any]) -> Space:
    """The swept overrides or, if there are none, the algorithm's own search space."""
    fixed = [str(item.input_line) for item in overrides if not item.is_sweep_override()]
    swept = [item for item in overrides if item.is_sweep_override()]
    if any(item.key_or_group == "seed" for item in swept):
        raise UsageError("The seed cannot be searched. Each trial gets one of its own.")
    if not swept:
        pinned = {item.key_or_group for item in overrides}
        swept = [
            item for item in _default_ranges(parse_config(base)) if item.key_or_group not in pinned
        ]
    if not swept:
        raise UsageError("There is nothing to search. Add a range: 'optim.lr=interval(0.01,0.1)'.")
    whole = {key for key in (item.key_or_group for item in swept) if _is_whole(key, base)}
    return Space(fixed, {item.get_key_element(): _distribution(item, whole) for item in swept})


def _default_ranges(base: Config) -> list[Override]:
    settings, lr = algorithm_settings(base), base.optim.lr
    lowest = max(lr / 8, getattr(base.schedule, "min_lr", 0))
    highest = min(lr * 8, getattr(base.schedule, "max_lr", math.inf))
    rates = [f"optim.lr=tag(log,interval({lowest},{highest}))"] if settings.default_rates else []
    own = [f"algo.{name}={values}" for name, values in settings.search_space().items()]
    return OverridesParser.create().parse_overrides([*rates, *own])


def _distribution(override: Override, whole_keys: set[str]) -> BaseDistribution:
    sweep = override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            assert sweep.start is not None and sweep.end is not None
            log = "log" in sweep.tags
            if override.key_or_group in whole_keys:
                return IntDistribution(math.ceil(sweep.start), math.floor(sweep.end), log=log)
            return FloatDistribution(sweep.start, sweep.end, log=log)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range):
            ordered = steps if steps.step > 0 else steps[::-1]
            return IntDistribution(ordered[0], ordered[-1], "log" in sweep.tags, ordered.step)
        return CategoricalDistribution(list(override.sweep_string_iterator()))
    except (ValueError, IndexError) as error:
        raise UsageError(f"{override.input_line} cannot be searched: {error}") from None


def _is_whole(key: str, values: dict[str, Any]) -> bool:
    """Whether the schema takes only whole numbers at `key`."""
    try:
        algo = Config.model_validate(with_values(values, {key: 1.5})).algo
        if isinstance(algo, CustomAlgoConfig):
            custom_settings_class(algo.target).model_validate(algo.model_extra)
    except ValidationError as error:
        return any(problem["type"] == "int_from_float" for problem in error.errors())
    return False


def _suggest(trial: Trial, key: str, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(key, distribution.choices)
    suggest = (
        trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
    )
    low, high = distribution.low, distribution.high
    return suggest(key, low, high, step=distribution.step, log=distribution.log)


def _extremes(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    return [distribution.low, distribution.high]
