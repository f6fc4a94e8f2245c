"""Hands a sweep's jobs to one of Hydra's launchers, such as Ray's or submitit's."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from rlrun.config.hydra_internals import Callbacks
from rlrun.config.overrides import quoted_value
from rlrun.config.parse import parse_config
from rlrun.core.files import read_json, write_json
from rlrun.errors import Stopped, describe
from rlrun.launch.command_line import CommandLine
from rlrun.launch.jobs import Job
from rlrun.launch.restarts import STUCK, checkpoint_stamp, is_stuck
from rlrun.launch.sweep import Outcomes
from rlrun.launch.worker import Outcome, work
from rlrun.terminal.progress import PlainDisplay

# In a launched job's folder: its config as it was checked, and what each of its starts began from.
# A launcher may compose the config hours later, from files that the user has edited since.
_ORDER = ".launch.json"

# When Ray gives up on one job, the launcher ends them all. So a stuck job must give up first.
_RAY_RETRIES = 1000


def launched_job(_: DictConfig) -> Outcome:
    """A launcher's retry or requeue calls this again, and so continues the run."""
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    order = read_json(folder / _ORDER)
    job = Job(folder, parse_config(order["config"]))
    if is_stuck(job.run, order["starts"]):
        return Outcome("interrupted", STUCK)
    write_json(folder / _ORDER, order | {"starts": [*order["starts"], checkpoint_stamp(job.run)]})
    try:
        return work(job, gpu=0, display=PlainDisplay(prefix=f"{folder.name}: "))
    except Stopped as stop:
        if "ray" in hydra.launcher:
            # Ray retries the job of a worker that exits, but takes an interrupt for a cancellation.
            raise SystemExit(stop.exit_status) from None
        raise


def run_on_launcher(
    command: CommandLine, folder: Path, jobs: Sequence[Job], outcomes: Outcomes
) -> None:
    composed = command.composed
    composed.hydra.sweep.dir = str(folder.absolute())
    if "ray" in composed.hydra.launcher:
        _set_up_ray(composed)
    callbacks = Callbacks(composed)
    context = HydraContext(config_loader=command.composer, callbacks=callbacks)
    launcher = Plugins.instance().instantiate_launcher(context, launched_job, composed)
    overrides = [
        [
            *job.overrides,
            f"hydra.sweep.dir={quoted_value(folder.absolute())}",
            f"hydra.sweep.subdir={quoted_value(job.folder.relative_to(folder))}",
        ]
        for job in jobs
    ]
    for job in jobs:
        assert job.config is not None
        job.folder.mkdir(parents=True, exist_ok=True)
        write_json(job.folder / _ORDER, {"config": job.config.plain(), "starts": []})
    callbacks.on_multirun_start(config=composed, config_name=command.config_name)
    try:
        results = launcher.launch(overrides, initial_job_idx=0)
        outcomes.update(
            (job.folder, result.return_value) for job, result in zip(jobs, results, strict=True)
        )
    except SystemExit as ending:
        if ending.code == signal.SIGTERM:  # from the handler that `ray.init` puts in place of ours
            raise Stopped(signal.SIGTERM) from None
        raise
    except Exception as error:
        cause = f"The launcher gave up: {describe(error).strip().splitlines()[0]}"
        outcomes.update((job.folder, _outcome_on_disk(job, cause)) for job in jobs)
    callbacks.on_multirun_end(config=composed, config_name=command.config_name)


def _set_up_ray(composed: DictConfig) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with open_dict(composed):
        ray = composed.hydra.launcher.ray
        ray.init.include_dashboard = ray.init.get("include_dashboard", False)
        # Left out, the launcher fills in a size, with which Ray refuses to join a cluster.
        ray.init.object_store_memory = ray.init.get("object_store_memory")
        ray.remote.max_retries = ray.remote.get("max_retries", _RAY_RETRIES)


def _outcome_on_disk(job: Job, cause: str) -> Outcome:
    """A job that the launcher lost track of was stopped or is still running: it has not failed."""
    summary = job.run.summary
    if summary.get("status") in ("finished", "failed"):
        return Outcome(summary["status"], summary.get("error", ""))
    return Outcome("unfinished", cause)
