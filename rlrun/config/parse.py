"""Turns plain values into a checked `Config`."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rlrun.config.algo import AlgoConfig, CustomAlgoConfig
from rlrun.config.combinations import check_algorithm, check_combinations
from rlrun.config.keys import with_values
from rlrun.config.messages import explain_errors
from rlrun.config.schema import Config
from rlrun.config.upgrade import with_current_env
from rlrun.core.imports import import_object
from rlrun.errors import UsageError


def parse_config(values: Mapping[str, Any]) -> Config:
    values = with_current_env(values)
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n".join(explain_errors(error, values))) from None
    check_combinations(config)
    return config


def changed(config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with these dotted keys set, checked anew."""
    return parse_config(with_values(config.plain(), values))


def algorithm_settings(config: Config) -> AlgoConfig:
    """The algorithm's own section. For `algo=custom`, this imports the class to check it by."""
    if not isinstance(config.algo, CustomAlgoConfig):
        return config.algo
    kind = custom_settings_class(config.algo.target)
    try:
        settings = kind.model_validate(config.algo.model_extra)
    except ValidationError as error:
        # So that a misspelt key is compared with the class's own.
        known = {f"algo.{name}": None for name in kind.model_fields if name != "name"}
        values = with_values(config.plain(), known)
        raise UsageError("\n".join(explain_errors(error, values, "algo"))) from None
    check_algorithm(settings, config)
    return settings


def custom_settings_class(target: str) -> type[AlgoConfig]:
    kind = getattr(import_object("algo.target", target), "Config", None)
    if not (isinstance(kind, type) and issubclass(kind, AlgoConfig)):
        raise UsageError(
            f"algo.target={target} must be a subclass of rlrun.algos.Algorithm, and its Config one "
            "of rlrun.algos.AlgoConfig."
        )
    return kind
