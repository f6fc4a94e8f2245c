"""Brings the configs that earlier releases stored up to date."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rlrun.config.env import TaskConfig
from rlrun.config.keys import flatten, with_values
from rlrun.config.schema import GROUP_TAGS, Config, group_options
from rlrun.config.section import AUTO
from rlrun.config.span import Span

_EPISODE_CAP_OF_FORMAT_1 = 10_000
_NEW_SWITCHES = {
    "gym": ("env.action_mask", "env.seed_once", "env.single", "env.small_images"),
    "task": ("env.action_mask",),
    "mjlab": (),
    "mujoco": ("env.substep_lag",),
}
# These were a kind of their own, `mujoco`, or for the last two Gymnasium's envs.
_LOCOMOTION = {
    "HalfCheetah-v5": "half_cheetah",
    "Hopper-v5": "hopper",
    "Walker2d-v5": "walker2d",
    "Swimmer-v5": "swimmer",
    "Ant-v5": "ant",
    "Humanoid-v5": "humanoid",
}
_WERE_GYM = ("ant", "humanoid")


def is_of_format_1(values: Mapping[str, Any]) -> bool:
    return bool(values) and "backend" not in values


def with_current_env(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """An env of the kind `mujoco` as the task that it has become."""
    env = values.get("env")
    if isinstance(env, Mapping) and env.get("kind") == "mujoco" and env.get("id") in _LOCOMOTION:
        return _as_task(values)
    return values


def as_new_request(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A stored config for a new run. Its Ant stays Gymnasium's, though `env=ant` no longer is."""
    env = values.get("env")
    if isinstance(env, Mapping) and env.get("kind") == "gym" and env.get("name") in _WERE_GYM:
        return {**values, "env": {**env, "name": "gym"}}
    return with_current_env(values)


def _as_task(values: Mapping[str, Any]) -> dict[str, Any]:
    env = values["env"]
    target = f"rlrun.envs.locomotion:{env['id'].removesuffix('-v5')}"
    kept = {key: value for key, value in env.items() if key in TaskConfig.model_fields}
    return {**values, "env": kept | {"kind": "task", "target": target}}


def upgraded_request(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the command that asked for these values would ask for today."""
    if not is_of_format_1(values):
        return dict(values)
    env = values.get("env", {})
    is_packaged = env.get("id") in _LOCOMOTION and env.get("name") == _LOCOMOTION[env["id"]]
    is_plain = is_packaged and not any(env.get(key) for key in ("kwargs", "wrappers", "dt"))
    upgraded = _with_new_keys(_as_task(values) if is_plain else with_current_env(values))
    if values.get("episode_cap") == _EPISODE_CAP_OF_FORMAT_1:
        upgraded["episode_cap"] = AUTO
    return upgraded


def _with_new_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Config().model_dump(mode="json")
    for group, tag in GROUP_TAGS.items():
        option = group_options(group).get(values.get(group, {}).get(tag))
        defaults[group] = option().model_dump(mode="json") if option else {}
    return with_values(defaults, flatten(values))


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
    whole = {name for name, value in config.randomize.items() if not isinstance(value, dict | None)}
    idle = sorted(whole - set(offered))
    for name in idle:
        note(f"randomize.{name} is left out, since this environment does not offer it.")
    kept = {name: value for name, value in config.randomize.items() if name not in idle}
    return config.model_copy(update={"randomize": kept})
