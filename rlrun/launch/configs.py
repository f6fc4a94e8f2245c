"""Makes the configs of many jobs of one command."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from rlrun.config.compose import task_config, task_values
from rlrun.config.overrides import refusing_bad_input
from rlrun.config.parse import parse_config
from rlrun.config.recipes import sections_switched_on
from rlrun.config.schema import Config
from rlrun.errors import UsageError
from rlrun.launch.command_line import CommandLine


class _Setting(NamedTuple):
    key: str
    value: Any
    is_plain: bool  # composing treats any other plain value at its key alike
    reshapes: bool  # it deletes or merges, so it may undo an earlier setting


class Configs:
    """Composing is slow, so jobs that differ only in plain values share one composition."""

    def __init__(self, command: CommandLine) -> None:
        self._command = command
        self._parser = OverridesParser.create()
        self._setting = functools.cache(self._parse)
        self._composed: dict[tuple[object, ...], DictConfig] = {}

    def config(self, overrides: Sequence[str]) -> Config:
        try:
            with refusing_bad_input():
                return parse_config(task_values(self._compose(overrides)))
        except UsageError as error:
            raise UsageError(f"In the job {' '.join(overrides)}: {error}") from None

    def _compose(self, overrides: Sequence[str]) -> DictConfig:
        settings, shared = [*map(self._setting, overrides)], {}
        for position, setting in enumerate(settings):
            top = setting.key.partition(".")[0]
            is_undone = any(
                later.key == setting.key or (later.reshapes and later.key.startswith(top))
                for later in settings[position + 1 :]
            )
            if setting.is_plain and not is_undone:
                shared[position] = setting
        shape = tuple(
            (setting.key, sections_switched_on(setting.key, setting.value))
            if position in shared
            else overrides[position]
            for position, setting in enumerate(settings)
        )
        if shape not in self._composed:
            composer, whole = self._command.composer, self._command.composed
            self._composed[shape] = task_config(composer.load_sweep_config(whole, list(overrides)))
        for setting in shared.values():
            OmegaConf.update(self._composed[shape], setting.key, setting.value)
        return self._composed[shape]

    def _parse(self, text: str) -> _Setting:
        override = self._parser.parse_override(text)
        key, value = override.key_or_group, override.value()
        reshapes = override.is_delete() or isinstance(value, dict)
        chooses = self._command.composer.repository.group_exists(key) or key.endswith(
            (".name", ".target", "env.id")
        )
        return _Setting(key, value, not (reshapes or chooses or value is None), reshapes)
