"""Brings the configs that earlier releases stored up to date."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rlrun.config.keys import flatten
from rlrun.config.schema import GROUP_TAGS, Config, group_options
from rlrun.config.section import AUTO
from rlrun.config.span import Span

_EPISODE_CAP_OF_FORMAT_1 = 10_000
_NEW_SWITCHES = {
    "gym": ("env.action_mask", "env.seed_once", "env.single", "env.small_images"),
    "task": ("env.action_mask",),
    "mjlab": (),
    "mujoco": (),
}


def is_of_format_1(values: Mapping[str, Any]) -> bool:
    return bool(values) and "backend" not in values


def upgraded_request(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the command that asked for these values would ask for today."""
    if not is_of_format_1(values):
        return dict(values)
    upgraded = _with_new_keys(values)
    if values.get("episode_cap") == _EPISODE_CAP_OF_FORMAT_1:
        upgraded["episode_cap"] = AUTO
    return upgraded


def _with_new_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Config().model_dump(mode="json")
    for group, tag in GROUP_TAGS.items():
        option = group_options(group).get(values.get(group, {}).get(tag))
        defaults[group] = option().model_dump(mode="json") if option else {}
    return defaults | {
        key: defaults.get(key, {}) | value if isinstance(value, dict) else value
        for key, value in values.items()
    }


def unrecorded_choices(values: Mapping[str, Any]) -> dict[str, Any]:
    """How the run with this resolved config was trained, where its release had no key for it."""
    if not is_of_format_1(values):
        return {}
    backend = "native" if values["device"] == "cpu" else "graph"
    choices = {"backend": backend if values["compile"] else AUTO, "precision": "float32"}
    return choices | dict.fromkeys(("eval.sample", *_NEW_SWITCHES[values["env"]["kind"]]), False)


def true_durations(
    stored: Mapping[str, Any],
    assumed_period: float | None,
    period: float | None,
    note: Callable[[str], None],
) -> dict[str, str]:
    """The times that a run of format 1 really trained with, if it had the wrong control period."""
    if not (is_of_format_1(stored) and assumed_period and period) or assumed_period == period:
        return {}
    durations = {}
    for key, value in flatten(stored["latency"], "latency.").items():
        if key.endswith((".lag", ".sample_period")) and value and Span.parse(value).is_time:
            ends = (1000 * end * period / assumed_period for end in Span.parse(value)[:2])
            durations[key] = "..".join(dict.fromkeys(f"{end:.12g}" for end in ends)) + "ms"
            note(f"{key}={value} came to {durations[key]}, since this env repeats its actions.")
    return durations


def without_idle_factors(
    config: Config, offered: Collection[str], note: Callable[[str], None]
) -> Config:
    """A run of format 1 may randomize a parameter that changes nothing, and so is not offered."""
    for name in sorted(config.randomize.keys() - set(offered)):
        note(f"randomize.{name} is left out, since this environment does not offer it.")
    kept = {name: factor for name, factor in config.randomize.items() if name in offered}
    return config.model_copy(update={"randomize": kept})
