"""A command line of overrides and Hydra's flags."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hydra.types import RunMode
from omegaconf import DictConfig

from rlrun.config.compose import PRIMARY, Composer
from rlrun.config.hydra_internals import Hydra, get_args_parser
from rlrun.config.overrides import refusing_bad_input, with_quotes
from rlrun.errors import UsageError


def _parser() -> argparse.ArgumentParser:
    parser = get_args_parser()
    parser.prog = "rlrun train"
    return parser


@dataclass(frozen=True)
class CommandLine:
    flags: argparse.Namespace

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "CommandLine":
        flags, unknown = _parser().parse_known_intermixed_args(list(arguments))
        if unknown:
            raise UsageError(
                f"{unknown[0]} is not a flag. Settings are written key=value, as in steps=1e6, "
                "and `rlrun train --hydra-help` lists the flags."
            )
        modes = [flags.run, flags.multirun, flags.cfg, flags.info, flags.shell_completion]
        if sum(map(bool, modes)) > 1:
            raise UsageError("Give only one of --run, --multirun, --cfg, --info and -sc.")
        if (flags.resolve or flags.package) and not (flags.cfg or flags.help):
            raise UsageError("--resolve and --package go with --cfg job.")
        if flags.config_dir and flags.config_path:
            raise UsageError("--config-dir and --config-path mean the same here. Give one.")
        return cls(flags)

    @property
    def overrides(self) -> list[str]:
        return with_quotes(self.flags.overrides)

    @property
    def config_name(self) -> str:
        return str(self.flags.config_name or PRIMARY)

    @property
    def is_query(self) -> bool:
        """Whether it asks for something to be shown, not trained."""
        flags = self.flags
        return any((flags.help, flags.hydra_help, flags.cfg, flags.info, flags.shell_completion))

    @property
    def is_sweep(self) -> bool:
        return bool(self.flags.multirun or self.composed.hydra.mode == RunMode.MULTIRUN)

    @property
    def uses_job_hooks(self) -> bool:
        """Whether the config asks for something that only Hydra's own job runner does."""
        hydra = self.composed.hydra
        return bool(hydra.callbacks or hydra.job.env_set or hydra.job.chdir)

    @property
    def needs_launcher(self) -> bool:
        is_basic = self.composed.hydra.launcher._target_.endswith(".BasicLauncher")
        return not is_basic or self.uses_job_hooks

    @cached_property
    def composer(self) -> Composer:
        return Composer(self.flags.config_dir or self.flags.config_path)

    @cached_property
    def hydra(self) -> Hydra:
        return Hydra(task_name="rlrun", config_loader=self.composer)

    @cached_property
    def composed(self) -> DictConfig:
        """The config with Hydra's own part. Values that are swept stay at their defaults."""
        self.hydra  # noqa: B018 (names the job)
        return self.composer.load_configuration(self.config_name, self.overrides, RunMode.MULTIRUN)

    def answer(self) -> None:
        """Print what a query asks for."""
        flags, name, overrides = self.flags, self.config_name, self.overrides
        with refusing_bad_input():
            if flags.help:
                self.hydra.app_help(name, _parser(), flags)
            elif flags.hydra_help:
                self.hydra.hydra_help(name, _parser(), flags)
            elif flags.cfg:
                self.hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
            elif flags.info:
                self.hydra.show_info(flags.info, name, overrides)
            else:
                self.hydra.shell_completion(name, overrides)
