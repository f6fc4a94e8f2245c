"""Expands a sweep's command into jobs, each with a checked config and a folder."""

import math
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf, open_dict

from rlrun.config.hydra_internals import BasicSweeper
from rlrun.config.keys import is_under
from rlrun.config.overrides import refusing_bad_input, with_quotes
from rlrun.config.schema import NEUTRAL_KEYS, Config
from rlrun.errors import UsageError
from rlrun.launch.command_line import CommandLine
from rlrun.launch.configs import Configs
from rlrun.launch.jobs import Job, Manifest, folder_name, identity
from rlrun.runs.folder import Run
from rlrun.terminal.progress import with_progress

MAX_JOBS = 10_000

_HYDRA_DEFAULT_SUBDIRS = ("${hydra.job.override_dirname}", "${hydra.job.num}")


def sweep_folder(command: CommandLine) -> Path:
    if any(override.startswith("hydra.run.dir=") for override in command.overrides):
        raise UsageError("hydra.run.dir has no effect on a sweep or a search. Use hydra.sweep.dir.")
    with refusing_bad_input():
        folder = Path(str(command.composed.hydra.sweep.dir)).expanduser()
    if Run(folder).exists():
        raise UsageError(f"hydra.sweep.dir={folder} is a run's folder. Choose another.")
    return folder


def task_overrides(command: CommandLine) -> list[Override]:
    """The overrides for the jobs: those in `hydra.sweeper.params`, then the command line's."""
    hydra = command.composed.hydra
    listed = hydra.sweeper.get("params") or {}
    params = with_quotes([f"{key}={value}" for key, value in listed.items()])
    given = OmegaConf.to_container(hydra.overrides.task)
    with refusing_bad_input():
        return OverridesParser.create(command.composer).parse_overrides([*params, *given])  # type: ignore[misc]


def expand(command: CommandLine, folder: Path) -> list[Job]:
    """A job keeps the folder that an earlier sweep gave its config, however the grid has grown."""
    overrides = task_overrides(command)
    swept = {item.get_key_element() for item in overrides if item.is_sweep_override()}
    if neutral := [key for key in swept if is_under(key, NEUTRAL_KEYS)]:
        raise UsageError(f"{neutral[0]} does not change a run's result. Give it one value.")
    manifest = Manifest.read(folder)
    names = {
        identity(values | extension): name
        for name, values in manifest.requests.items()
        for extension in ({}, manifest.extensions.get(name, {}))
    }
    grid, composer = _combinations(overrides), Configs(command)
    configs = {
        number: composer.config(grid[number])
        for number in with_progress(edges_first(grid), "Checking the configs")
    }
    jobs, taken = {}, set(names.values())
    for number, settings in enumerate(with_progress(grid, "Naming the jobs")):
        config = configs[number]
        key = identity(config.plain())
        if key not in names:
            name = _custom_name(command, settings, number) or _name(settings, swept, config)
            if name in taken:
                raise UsageError(
                    f"{folder / name} is the folder of a job with another config. Choose another "
                    "hydra.sweep.dir, or extend finished runs with `rlrun resume FOLDER steps=N`."
                )
            names[key] = name
            taken.add(name)
        jobs[key] = Job(folder / names[key], config, overrides=settings)
    return list(jobs.values())


def edges_first(grid: Sequence[Sequence[str]]) -> list[int]:
    """The jobs' numbers, from the grid's corners inward: a wrong value then comes up early."""
    depths: dict[str, int] = {}
    for column in zip(*grid, strict=True):
        values = list(dict.fromkeys(column))
        depths |= {value: min(place, len(values) - 1 - place) for place, value in enumerate(values)}
    return sorted(range(len(grid)), key=lambda number: sum(map(depths.__getitem__, grid[number])))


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


def _custom_name(command: CommandLine, settings: list[str], number: int) -> str | None:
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
