"""Brings the configs that earlier releases stored up to date."""

from collections.abc import Mapping
from typing import Any

from rlrun.config.section import AUTO

_EPISODE_CAP_OF_FORMAT_1 = 10_000


def upgraded_request(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the command that asked for these values would ask for today."""
    if "backend" in values or not values:
        return dict(values)
    upgraded = {**values, "backend": AUTO, "precision": AUTO}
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
