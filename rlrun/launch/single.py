"""Runs the one job that a command describes."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode

from rlrun.config.compose import task_values
from rlrun.config.hydra_internals import Callbacks, read_rerun_config
from rlrun.config.overrides import refusing_bad_input
from rlrun.config.parse import parse_config
from rlrun.config.schema import Config
from rlrun.core.display import Display
from rlrun.errors import UsageError
from rlrun.launch.command_line import CommandLine
from rlrun.runs.folder import Run


def single_config(command: CommandLine) -> Config:
    """The config of a command that must not be a sweep."""
    composed = command.composed  # which explains any override that cannot be read
    for override in OverridesParser.create().parse_overrides(command.overrides):
        if override.is_sweep_override():
            key = override.key_or_group
            raise UsageError(
                f"{override.input_line} gives several values. Add -m to sweep over them, "
                f"or write {key}=[a,b] for a list."
            )
    return parse_config(task_values(composed))


def run_single(command: CommandLine, display: Display, callbacks: Sequence[Any] = ()) -> Run:
    train = functools.partial(_train, display=display, callbacks=callbacks)
    if command.flags.experimental_rerun:
        return train(*_rerun(command))
    composed = command.composed
    config = single_config(command)
    with refusing_bad_input():
        folder = Path(str(composed.hydra.run.dir)).expanduser()
    if not command.uses_job_hooks:
        return train(config, folder)
    absolute, hooks = folder.absolute(), Callbacks(composed)
    composed.hydra.mode = RunMode.RUN
    hooks.on_run_start(config=composed, config_name=command.config_name)
    context = HydraContext(config_loader=command.composer, callbacks=hooks)
    result = run_job(lambda _: train(config, absolute), composed, "hydra.run.dir", None, context)
    hooks.on_run_end(config=composed, config_name=command.config_name, job_return=result)
    run: Run = result.return_value
    return run


def _rerun(command: CommandLine) -> tuple[Config, Path]:
    """Hydra's --experimental-rerun, from the file that its PickleJobInfoCallback saved."""
    try:
        saved = read_rerun_config(command.flags.experimental_rerun, command.overrides)
    except ValueError as error:
        raise UsageError(str(error)) from None
    folder = Path(HydraConfig.get().runtime.output_dir)
    return parse_config(task_values(saved)), folder


def _train(config: Config, folder: Path, display: Display, callbacks: Sequence[Any]) -> Run:
    # Imported late, so that a wrong config is refused without the wait for torch.
    from rlrun.training.resources import Resources
    from rlrun.training.trainer import train

    resources = Resources.of_process()
    with resources.ranks.connected():
        return train(config, folder, resources, display, callbacks=callbacks)
