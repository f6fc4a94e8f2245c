"""Brings the configs that earlier releases stored up to date."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rlrun.config.schema import Config
from rlrun.config.section import AUTO

_EPISODE_CAP_OF_FORMAT_1 = 10_000


def upgraded_request(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the command that asked for these values would ask for today."""
    if "backend" in values or not values:
        return dict(values)
    upgraded = {**values, "backend": AUTO, "precision": AUTO}
    upgraded["policy"] = {"distribution": "gaussian", **values.get("policy", {})}
    if values.get("episode_cap") == _EPISODE_CAP_OF_FORMAT_1:
        upgraded["episode_cap"] = AUTO
    if values.get("env", {}).get("kind") == "gym":
        upgraded["env"] = {"train_wrappers": [], **values["env"]}
    return upgraded


def unrecorded_choices(values: Mapping[str, Any]) -> dict[str, Any]:
    """How the run with this resolved config was trained, where its release had no key for it."""
    if "backend" in values:
        return {}
    backend = "native" if values["device"] == "cpu" else "graph"
    return {"backend": backend if values["compile"] else AUTO, "precision": "float32"}


def without_idle_factors(
    config: Config, offered: Collection[str], note: Callable[[str], None]
) -> Config:
    """A run of format 1 may randomize a parameter that changes nothing, and so is not offered."""
    for name in sorted(config.randomize.keys() - set(offered)):
        note(f"randomize.{name} is left out, since this environment does not offer it.")
    kept = {name: factor for name, factor in config.randomize.items() if name in offered}
    return config.model_copy(update={"randomize": kept})
