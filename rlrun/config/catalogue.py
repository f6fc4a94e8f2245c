"""The config files that come with rlrun."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml

PACKAGED = "rlrun.configs"


def packaged_folder() -> Path:
    return Path(str(resources.files(PACKAGED)))


def packaged_options(group: str) -> dict[str, dict[str, Any]]:
    """The contents of each file in a group, by its name."""
    files = sorted((packaged_folder() / group).glob("*.yaml"))
    return {file.stem: yaml.safe_load(file.read_bytes()) or {} for file in files}
