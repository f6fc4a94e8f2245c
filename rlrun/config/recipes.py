"""Picks the values of a recipe that suit the user's choices."""

from collections.abc import Callable
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from rlrun.config.catalogue import packaged_names
from rlrun.config.keys import flatten
from rlrun.core.imports import import_object
from rlrun.errors import UsageError

COMPUTED_BY = "computed_by"

_TUNED_GROUPS = ("policy", "optim", "schedule")
# The sections of a recipe that apply only if some setting, given by key and value, passes a test.
_CONDITIONS: dict[str, Callable[[str, object], bool]] = {
    "with_gaussian": lambda key, value: (key, value) == ("policy.distribution", "gaussian"),
    "with_latency": lambda key, value: (
        key.endswith(".lag") and str(value) not in ("0", "0ms", "None")
    ),
}


def computed_values(recipe: DictConfig, config: DictConfig) -> dict[str, Any]:
    """The recipe that a function makes for the config's env."""
    env_id = OmegaConf.select(config, "env.id")
    return import_object(COMPUTED_BY, recipe[COMPUTED_BY])(str(env_id)) if env_id else {}


def chosen_options(name: str, recipe: DictConfig | dict[str, Any]) -> list[dict[str, str]]:
    """What the recipe chooses, as entries of a defaults list, over which the user's choices win."""
    choices = recipe.get("choose", {})
    if not (isinstance(choices, dict | DictConfig) and set(choices) <= set(_TUNED_GROUPS)):
        raise UsageError(
            f"recipe={name} can choose only {', '.join(_TUNED_GROUPS)}, "
            "as in `choose: {optim: lamb}`."
        )
    return [{f"override /{group}@_global_.{group}": choices[group]} for group in map(str, choices)]


def applicable_values(
    config: DictConfig,
    computed: dict[str, Any],
    family: str | None,
    options_of: Callable[[str], list[str]],
) -> dict[str, Any]:
    """From a config composed with the recipe under its own key, the values to apply.

    `family` is the built-in algorithm that a custom one subclasses.
    """
    name, choices = config.hydra.runtime.choices.recipe, config.hydra.runtime.choices
    recipe = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(computed, config.recipe)))
    recipe.pop(COMPUTED_BY, None)
    recipe.pop("untuned", None)  # a mark for `rlrun list`
    recipe.pop("choose", None)
    settings = _conditional_settings(config)
    for section, applies in _CONDITIONS.items():
        values = recipe.pop(section, {})
        if values and any(applies(key, value) for key, value in settings.items()):
            recipe = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(recipe, values)))
    tuned_for = recipe.get("algo", {}).pop("name", config.algo.name)
    if tuned_for not in (config.algo.name, family):
        raise UsageError(f"recipe={name} is for algo={tuned_for}. Add that, or choose another.")
    for group in _TUNED_GROUPS:
        by_option = recipe.get(group, {})
        if not all(isinstance(values, dict) for values in by_option.values()):
            raise UsageError(
                f"recipe={name} must put its {group} values under the option that they were "
                f"tuned for, as in `{group}: {{{choices[group]}: {{...}}}}`."
            )
        for option in by_option.keys() - {choices[group], *packaged_names(group)}:
            if option not in options_of(group):
                raise UsageError(
                    f"recipe={name} has values for {group}={option}, which does not exist. "
                    f"The choices are: {', '.join(options_of(group))}."
                )
        recipe[group] = by_option.get(choices[group], {})
    return recipe


def sections_switched_on(key: str, value: object) -> tuple[str, ...]:
    """Which of a recipe's conditional sections this setting brings in."""
    return tuple(section for section, applies in _CONDITIONS.items() if applies(key, value))


def _conditional_settings(config: DictConfig) -> dict[str, Any]:
    return flatten(
        {
            name: OmegaConf.to_container(section)
            for name in ("latency", "policy")
            if isinstance(section := config.get(name), DictConfig)
        }
    )
