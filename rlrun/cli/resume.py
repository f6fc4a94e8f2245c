"""`rlrun resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlrun.cli.common import Overrides, stoppable
from rlrun.cli.train import show_jobs, show_run
from rlrun.terminal.console import warn

if TYPE_CHECKING:
    from rlrun.core.display import Display
    from rlrun.runs.folder import Run


def resume(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or a sweep's.")],
    overrides: Overrides = None,
) -> None:
    """Continue a run exactly, or every unfinished run of a sweep. steps=N extends them."""
    with stoppable():
        from rlrun.config.overrides import parse_overrides
        from rlrun.launch.discovery import jobs_to_resume
        from rlrun.launch.preload import start_job_server
        from rlrun.runs.folder import Run

        changes = parse_overrides(overrides or [])
        if Run(folder).exists():
            show_run(lambda display: _resume_one(Run(folder), changes, display))
            return
        jobs = jobs_to_resume(folder, changes, warn)
        start_job_server()

        from rlrun.training.continuation import check_resume_keys

        check_resume_keys(changes)
        show_jobs(jobs, folder)


def _resume_one(run: "Run", changes: dict[str, Any], display: "Display") -> "Run":
    from rlrun.training import trainer
    from rlrun.training.resources import Resources

    resources = Resources.of_process()
    with resources.ranks.connected():
        return trainer.resume(run, changes, resources, display)
