"""The config files that come with rlrun."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml

PACKAGED = "rlrun.configs"


def packaged_folder() -> Path:
    return Path(str(resources.files(PACKAGED)))


def packaged_names(group: str) -> set[str]:
    return {file.stem for file in (packaged_folder() / group).glob("*.yaml")}


def packaged_options(group: str) -> dict[str, dict[str, Any]]:
    """The contents of each file in a group, by its name."""
    files = sorted((packaged_folder() / group).glob("*.yaml"))
    return {file.stem: yaml.safe_load(file.read_bytes()) or {} for file in files}


def choices_in(values: dict[str, Any]) -> dict[str, str]:
    """The packaged option of each group that a config's values go with."""
    sections = {
        group: values.get(group) for group in ("policy", "optim", "schedule", "algo", "env")
    }
    choices = {
        group: section["name"]
        for group, section in sections.items()
        if isinstance(section, dict) and isinstance(section.get("name"), str) and section["name"]
    }
    if "env" in choices and choices["env"] not in packaged_names("env") and "kind" in values["env"]:
        choices["env"] = values["env"]["kind"]
    return choices
