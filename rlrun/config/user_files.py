"""Reads the folder of config files that a user names with `-cd`."""

import re
from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from rlrun.config.catalogue import packaged_folder
from rlrun.errors import UsageError

_PACKAGE_LINE = re.compile(r"^#\s*@package\b.*", re.MULTILINE)


class UserFiles(FileConfigSource):
    """Hydra's own reader misses a `# @package` line behind a byte-order mark or a comment."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = file.read_text(encoding="utf-8-sig")
            header = self._get_header_dict("\n".join(_PACKAGE_LINE.findall(text)))
            is_mapping = isinstance(yaml.safe_load(text), dict | None)
            config = OmegaConf.create(text) if is_mapping else None
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise UsageError(f"{file} cannot be read: {error}") from None
        if not isinstance(config, DictConfig):
            raise UsageError(f"{file} must hold `key: value` lines, with a space after the colon.")
        return ConfigResult(self.provider, self.full_path(), config, header)


SourcesRegistry.instance().register(UserFiles)


def user_folder_source(folder: Path) -> str:
    """The search path entry for `folder`, which must not hold a file that ours would hide."""
    if not folder.is_dir():
        raise UsageError(f"The config folder {folder} does not exist.")
    ours = packaged_folder()
    for packaged in ours.rglob("*.yaml"):
        theirs = folder / packaged.relative_to(ours)
        if theirs.exists() and not theirs.samefile(packaged):
            raise UsageError(
                f"{theirs} would be ignored, because rlrun has a file of that name. "
                f"Rename it, for instance to my_{theirs.name}, and choose it by that name."
            )
    return f"{UserFiles.scheme()}://{folder.absolute()}"
