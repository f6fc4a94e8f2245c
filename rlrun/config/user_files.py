"""Reads the folder of config files that a user names with `-cd`."""

import re
from pathlib import Path

from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from rlrun.config.catalogue import packaged_folder
from rlrun.config.hydra_internals import (
    FileConfigSource,
    SourcesRegistry,
    read_header,
)
from rlrun.config.yaml_files import read_yaml
from rlrun.errors import UsageError

_PACKAGE_LINE = re.compile(r"^#\s*@package\b.*", re.MULTILINE)
_SUFFIXES = (".yaml", ".yml", ".YAML", ".YML")


class UserFiles(FileConfigSource):
    """Hydra's own reader knows one suffix, and misses a `# @package` line behind a comment."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        return _file_of(Path(self.path, config_path)) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        file = _file_of(Path(self.path, config_path))
        if file is None:
            raise ConfigLoadError(f"There is no config file {config_path} in {self.path}.")
        values = read_yaml(file)
        try:
            package_lines = _PACKAGE_LINE.findall(file.read_text(encoding="utf-8-sig"))
            header = read_header("\n".join(package_lines))
            return ConfigResult(self.provider, self.full_path(), OmegaConf.create(values), header)
        except ValueError as error:
            raise UsageError(f"{file} cannot be read: {error}") from None


SourcesRegistry.instance().register(UserFiles)


def user_folder_source(folder: Path) -> str:
    """The search path entry for `folder`, which must not hold a file that ours would hide."""
    if not folder.is_dir():
        raise UsageError(f"The config folder {folder} does not exist.")
    ours = packaged_folder()
    for packaged in ours.rglob("*.yaml"):
        theirs = _file_of(folder / packaged.relative_to(ours).with_suffix(""))
        if theirs and not theirs.samefile(packaged):
            raise UsageError(
                f"{theirs} would be ignored, because rlrun has a file of that name. "
                f"Rename it, for instance to my_{theirs.name}, and choose it by that name."
            )
    return f"{UserFiles.scheme()}://{folder.absolute()}"


def _file_of(name: Path) -> Path | None:
    """The file that `name` means, with or without its suffix."""
    suffixes = ("",) if name.suffix.lower() in _SUFFIXES else _SUFFIXES
    files = (Path(f"{name}{suffix}") for suffix in suffixes)
    return next((file for file in files if file.is_file()), None)
