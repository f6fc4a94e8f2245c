"""Checks a sweep's jobs, and runs those that have work left on this machine."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from rlrun.core.display import Status, SweepDisplay
from rlrun.errors import UsageError
from rlrun.launch.grid import edges_first
from rlrun.launch.jobs import Job, identity
from rlrun.launch.pool import Pool
from rlrun.launch.worker import Outcome, share_of_machine
from rlrun.terminal.progress import with_progress
from rlrun.training.continuation import require_same_request
from rlrun.training.plan import check_can_run

Outcomes = dict[Path, Outcome]


def check_jobs(jobs: Sequence[Job], against_machine: bool = True) -> None:
    """Refuse the whole sweep if any job would be refused. A cluster's GPUs cannot be seen here."""
    planned = set()
    order = edges_first([job.overrides for job in jobs])
    for job in with_progress([jobs[number] for number in order], "Checking the jobs"):
        assert job.config is not None
        try:
            if job.run.exists():
                require_same_request(job.run, job.config)
                continue
            job.run.check_is_free()
            kind = identity(job.config.plain() | {"seed": 0})
            if kind not in planned:
                planned.add(kind)
                check_can_run(job.config, share_of_machine(job.config), against_machine)
        except UsageError as error:
            raise UsageError(f"In the job {job.folder.name}: {error}") from None


def run_locally(jobs: Sequence[Job], display: SweepDisplay, outcomes: Outcomes) -> None:
    """Fills `outcomes` as jobs end, so that they can be shown even after `Stopped`."""
    waiting = deque(jobs)
    with Pool() as pool:
        while pool.is_busy or (waiting and not pool.is_stopping):
            while waiting and pool.has_room(waiting[0]):
                pool.start(waiting.popleft())
            for job, event in pool.events():
                if isinstance(event, Outcome):
                    outcomes[job.folder] = event
                    display.ended(job.folder, event.status, event.problem)
                elif isinstance(event, Status):
                    display.status(job.folder, event)
                else:
                    display.note(f"{job.folder.name}: {event}")
