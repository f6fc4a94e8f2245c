"""All that rlrun takes from outside of Hydra's public interface, and so pins Hydra 1.3 for.

`hydra.main` would create folders before a job could refuse its config, and cannot run a sweep in
parallel without a plug-in package. So rlrun calls the parts that it is made of.
"""

from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.main import _get_rerun_conf as read_rerun_config
from hydra.plugins.config_source import ConfigSource

read_header = ConfigSource._get_header_dict
with_file_ending = ConfigSource._normalize_file_name

__all__ = [
    "BasicSweeper",
    "Callbacks",
    "ConfigLoader",
    "FileConfigSource",
    "Hydra",
    "SourcesRegistry",
    "create_config_search_path",
    "get_args_parser",
    "read_header",
    "read_rerun_config",
    "with_file_ending",
]


class ConfigLoader(ConfigLoaderImpl):
    def replace_source(self, source: ConfigSource) -> ConfigSource:
        """What to read in place of a source, once `hydra.searchpath` has added its own."""
        return source

    def _process_config_searchpath(
        self, config_name: str | None, parsed_overrides: list[Any], repo: Any
    ) -> None:
        super()._process_config_searchpath(config_name, parsed_overrides, repo)
        sources = repo.get_sources()
        sources[:] = map(self.replace_source, sources)
