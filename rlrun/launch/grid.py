"""Expands a sweep's command into jobs, each with a checked config and a folder."""

import math
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict

from rlrun.config.compose import parse_overrides, refusing_bad_input, task_values
from rlrun.config.keys import is_under
from rlrun.config.parse import parse_config
from rlrun.config.schema import NEUTRAL_KEYS, Config
from rlrun.errors import UsageError
from rlrun.launch.command import Command
from rlrun.launch.jobs import Job, Manifest, folder_name, identity
from rlrun.runs.folder import Run

MAX_JOBS = 10_000

_HYDRA_DEFAULT_SUBDIRS = ("${hydra.job.override_dirname}", "${hydra.job.num}")


def sweep_folder(command: Command) -> Path:
    if any(override.startswith("hydra.run.dir=") for override in command.overrides):
        raise UsageError("hydra.run.dir has no effect on a sweep or a search. Use hydra.sweep.dir.")
    with refusing_bad_input():
        folder = Path(str(command.composed.hydra.sweep.dir)).expanduser()
    if Run(folder).exists():
        raise UsageError(f"hydra.sweep.dir={folder} is a run's folder. Choose another.")
    return folder


def task_overrides(command: Command) -> list[Override]:
    """The overrides for the jobs: those in `hydra.sweeper.params`, then the command line's."""
    hydra = command.composed.hydra
    params = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
    given = OmegaConf.to_container(hydra.overrides.task)
    with refusing_bad_input():
        return OverridesParser.create(command.composer).parse_overrides([*params, *given])  # type: ignore[misc]


class Configs:
    """Composes jobs' configs. Composing is slow, so jobs that differ in the seed alone share it."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def composed(self, overrides: Sequence[str]) -> DictConfig:
        seeds = [item for item in overrides if item.startswith("seed=")]
        rest = tuple(item for item in overrides if item not in seeds)
        key = (*rest, "seed=") if seeds else rest
        if key not in self._composed:
            composer, whole = self._command.composer, self._command.composed
            self._composed[key] = composer.load_sweep_config(whole, list(rest))
        if seeds:
            self._composed[key].seed = parse_overrides(seeds)["seed"]
        return self._composed[key]

    def config(self, overrides: Sequence[str]) -> Config:
        try:
            return parse_config(task_values(self.composed(overrides)))
        except UsageError as error:
            raise UsageError(f"In the job {' '.join(overrides)}: {error}") from None


def expand(command: Command, folder: Path) -> list[Job]:
    """A job keeps the folder that an earlier sweep gave its config, however the grid has grown."""
    overrides = task_overrides(command)
    swept = {item.get_key_element() for item in overrides if item.is_sweep_override()}
    configs, jobs = Configs(command), {}
    if neutral := [key for key in swept if is_under(key, NEUTRAL_KEYS)]:
        raise UsageError(f"{neutral[0]} does not change a run's result. Give it one value.")
    manifest = Manifest.read(folder)
    names = {
        identity(values | extension): name
        for name, values in manifest.requests.items()
        for extension in ({}, manifest.extensions.get(name, {}))
    }
    for number, settings in enumerate(_combinations(overrides)):
        config = configs.config(settings)
        key = identity(config.plain())
        if key not in names:
            name = _custom_name(command, settings, number) or _name(settings, swept, config)
            if name in names.values():
                raise UsageError(
                    f"{folder / name} is the folder of a job with another config. Choose another "
                    "hydra.sweep.dir, or extend finished runs with `rlrun resume FOLDER steps=N`."
                )
            names[key] = name
        jobs[key] = Job(folder / names[key], config, overrides=settings)
    return list(jobs.values())


def _combinations(overrides: list[Override]) -> list[list[str]]:
    counts = {}
    for override in overrides:
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise UsageError(
                f"{override.input_line} is not a list of values. `rlrun tune` takes it."
            )
        values = override.sweep_string_iterator() if override.is_sweep_override() else iter("1")
        counts[override.get_key_element()] = sum(
            1 for _ in zip(values, range(MAX_JOBS + 1), strict=False)
        )
    if not 1 <= math.prod(counts.values()) <= MAX_JOBS:
        raise UsageError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs. Change its ranges.")
    return BasicSweeper.split_arguments(overrides, None)[0]


def _name(settings: Sequence[str], swept: set[str], config: Config) -> str:
    differing = [item for item in settings if item.partition("=")[0] in swept - {"seed"}]
    return folder_name([*(item.lstrip("+") for item in differing), f"seed={config.seed}"])


def _custom_name(command: Command, settings: list[str], number: int) -> str | None:
    """The name that the user's own `hydra.sweep.subdir` gives, if they set one."""
    pattern = OmegaConf.to_container(command.composed.hydra.sweep)["subdir"]  # type: ignore[index, call-overload]
    is_typed = any(item.startswith("hydra.sweep.subdir=") for item in command.overrides)
    if pattern in _HYDRA_DEFAULT_SUBDIRS and not is_typed:
        return None
    composed = command.composer.load_sweep_config(command.composed, settings)
    with open_dict(composed), refusing_bad_input():
        composed.hydra.job.id = composed.hydra.job.num = number
        name = Path(str(composed.hydra.sweep.subdir))
    if name.is_absolute() or ".." in name.parts or not name.parts:
        raise UsageError(f"hydra.sweep.subdir={name} must be a folder inside hydra.sweep.dir.")
    return str(name)
