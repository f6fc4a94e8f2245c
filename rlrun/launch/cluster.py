"""Hands a sweep's jobs to one of Hydra's launchers, such as Ray's or submitit's."""

import os
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from rlrun.config.compose import task_values
from rlrun.config.parse import parse_config
from rlrun.errors import describe
from rlrun.launch.command import Command
from rlrun.launch.jobs import Job
from rlrun.launch.sweep import Outcomes
from rlrun.launch.worker import Outcome, work
from rlrun.terminal.progress import PlainDisplay


def launched_job(config: DictConfig) -> Outcome:
    """A launcher's retry or requeue calls this again, and so continues the run."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    job = Job(folder, parse_config(task_values(config)))
    return work(job, gpu=0, reporter=PlainDisplay(prefix=f"{folder.name}: "))


def run_on_launcher(
    command: Command, folder: Path, jobs: Sequence[Job], outcomes: Outcomes
) -> None:
    composed = command.composed
    composed.hydra.sweep.dir = str(folder.absolute())
    if "ray" in composed.hydra.launcher:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        with open_dict(composed):
            init = composed.hydra.launcher.ray.init
            init.include_dashboard = init.get("include_dashboard", False)
            # Left out, the launcher fills in a size, with which Ray refuses to join a cluster.
            init.object_store_memory = init.get("object_store_memory")
    callbacks = Callbacks(composed)
    context = HydraContext(config_loader=command.composer, callbacks=callbacks)
    launcher = Plugins.instance().instantiate_launcher(context, launched_job, composed)
    overrides = [
        [
            *job.overrides,
            f"hydra.sweep.dir={_quoted(folder.absolute())}",
            f"hydra.sweep.subdir={_quoted(job.folder.relative_to(folder))}",
        ]
        for job in jobs
    ]
    callbacks.on_multirun_start(config=composed, config_name=command.config_name)
    try:
        results = launcher.launch(overrides, initial_job_idx=0)
        outcomes.update(
            (job.folder, result.return_value) for job, result in zip(jobs, results, strict=True)
        )
    except Exception as error:
        # The launcher gave up on some job. The folders tell which ones finished.
        lost = Outcome("failed", f"The launcher failed: {describe(error).strip().splitlines()[0]}")
        outcomes.update((job.folder, lost) for job in jobs if not job.run.is_finished)
    callbacks.on_multirun_end(config=composed, config_name=command.config_name)


def _quoted(path: Path) -> str:
    return QuotedString(str(path), Quote.single).with_quotes()
