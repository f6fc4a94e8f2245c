"""Runs one job of a sweep, in whichever process a pool or a launcher gives it."""

import traceback
from typing import NamedTuple

from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.core.display import Display
from rlrun.errors import RlrunError, describe
from rlrun.launch.jobs import Job
from rlrun.training import trainer
from rlrun.training.resources import Resources


class Outcome(NamedTuple):
    status: str  # finished, interrupted, failed, or unfinished if a launcher lost track of it
    problem: str = ""


def share_of_machine(config: Config, gpu: int = 0) -> Resources:
    """A job takes one core unless its config says otherwise, whatever else is running."""
    workers = getattr(config.env, "workers", AUTO)
    counts = [count for count in (config.threads, workers) if isinstance(count, int)]
    return Resources(cores=max([1, *counts]), gpu=gpu)


def work(job: Job, gpu: int, display: Display) -> Outcome:
    """A failure is an outcome, so that it does not stop the other jobs."""
    try:
        if job.config is None:
            trainer.resume(job.run, job.changes, share_of_machine(job.run.config, gpu), display)
        else:
            resources = share_of_machine(job.config, gpu)
            trainer.train(job.config, job.folder, resources, display, job.changes)
    except Exception as error:
        if not isinstance(error, RlrunError):
            traceback.print_exc()
        return Outcome("failed", describe(error))
    return Outcome("finished")
