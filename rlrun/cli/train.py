"""`rlrun train`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from rlrun.cli.common import quoted, stoppable, writing
from rlrun.core import formats
from rlrun.errors import Stopped, UsageError
from rlrun.terminal.console import say, show_table

if TYPE_CHECKING:
    from rlrun.core.display import Display
    from rlrun.launch.command_line import CommandLine
    from rlrun.launch.jobs import Job
    from rlrun.launch.sweep import Outcomes
    from rlrun.runs.folder import Run


def train(context: typer.Context) -> None:
    """Train a policy, or with -m a sweep of them."""
    with stoppable():
        from rlrun.launch.command_line import CommandLine
        from rlrun.launch.single import run_single

        command = CommandLine.parse(context.args)
        if command.is_query:
            command.answer()
        elif command.is_sweep:
            _sweep(command)
        else:
            show_run(lambda display: run_single(command, display))


def show_run(work: Callable[["Display"], "Run"]) -> None:
    """Do one run under a progress display, and end with its score and what to try next."""
    from rlrun.terminal.progress import is_main_rank, open_display

    with open_display() as display:
        run = work(display)
    if not is_main_rank():
        return
    summary, folder = run.summary, quoted(run)
    say(
        f"Return {formats.score(summary['return_mean'])} ± {formats.score(summary['return_std'])} "
        f"over {summary['episodes']} fresh episodes, after {summary['steps']:,} steps in "
        f"{formats.duration(summary['seconds'])} "
        f"({formats.count(summary['steps_per_second'])} steps/s, {summary['engine']})."
    )
    if "success_rate" in summary:
        say(f"{summary['success_rate']:.0%} of them succeed.")
    if summary.get("sampled"):
        say("The policy samples its actions. eval.sample=false scores it without that.")
    say(f"Saved in {run}\nNext:")
    say(f"  rlrun eval {folder} --video episode.gif\n  rlrun margin {folder}")
    say(f"  rlrun export {folder}\n  tensorboard --logdir {folder}")


def _sweep(command: "CommandLine") -> None:
    from rlrun.launch.grid import expand, sweep_folder
    from rlrun.launch.preload import start_job_server

    if not command.composed.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise UsageError("Only Hydra's basic sweeper is supported. To search, use `rlrun tune`.")
    folder, is_local = sweep_folder(command), not command.needs_launcher
    if is_local:
        start_job_server()
    jobs = expand(command, folder)

    from rlrun.launch.discovery import with_changes
    from rlrun.launch.jobs import Manifest
    from rlrun.launch.sweep import check_jobs

    check_jobs(jobs, against_machine=is_local)
    extensions = Manifest.read(folder).extensions  # of a `resume` that was stopped half-way
    for number, job in enumerate(jobs):
        if extension := extensions.get(str(job.folder.relative_to(folder))):
            jobs[number] = with_changes(job, extension)
    show_jobs(jobs, folder, None if is_local else command)


def show_jobs(jobs: Sequence["Job"], folder: Path, launcher: "CommandLine | None" = None) -> None:
    """Run the jobs that have work left, and end with a table of them all."""
    from rlrun.launch.cluster import run_on_launcher
    from rlrun.launch.jobs import Manifest
    from rlrun.launch.sweep import run_locally
    from rlrun.runs.folder import Run
    from rlrun.terminal.progress import open_sweep_display

    go_on = (
        "Jobs that the launcher had submitted may still be running. Once they have ended,\n"
        f"repeat the command with {quoted(f'hydra.sweep.dir={folder}')} to go on."
        if launcher
        else f"To go on: rlrun resume {quoted(folder)}"
    )
    outcomes: Outcomes = {}
    pending = [job for job in jobs if job.has_work]
    if len(pending) < len(jobs):
        say(f"{len(jobs) - len(pending)} of the {len(jobs)} jobs are finished already.")
    try:
        with Run(folder).locked():
            with writing(folder):
                Manifest.read(folder).record(jobs)
            if launcher and pending:
                run_on_launcher(launcher, folder, pending, outcomes)
            else:
                with open_sweep_display(len(pending)) as display:
                    run_locally(pending, display, outcomes)
    except Stopped:
        _show_results(jobs, folder, outcomes)
        say(go_on if launcher else f"Stopped and saved. {go_on}")
        raise
    _show_results(jobs, folder, outcomes)
    say(f"Saved in {folder}\nNext:\n  rlrun report {quoted(folder)}")
    say(f"  tensorboard --logdir {quoted(folder)}")
    statuses = {outcome.status for outcome in outcomes.values()}
    if statuses - {"finished", "failed"}:
        say(go_on)
    if statuses - {"finished"}:
        raise typer.Exit(1)


def _show_results(jobs: Sequence["Job"], folder: Path, outcomes: "Outcomes") -> None:
    rows, problems = [], []
    has_success = any("success_rate" in job.run.summary for job in jobs)
    for job in jobs:
        name, summary = str(job.folder.relative_to(folder)), job.run.summary
        outcome = outcomes.get(job.folder)
        status = outcome.status if outcome else summary.get("status", "not started")
        scores = [formats.score(summary.get(key)) for key in ("return_mean", "return_std")]
        steps = formats.count(summary.get("steps", 0))
        rate = summary.get("success_rate")
        scores += ["-" if rate is None else f"{rate:.0%}"] if has_success else []
        rows.append([name, status, *scores, steps, formats.duration(summary.get("seconds"))])
        if outcome and outcome.problem:
            problems.append(f"{name}: {outcome.problem}")
    header = ["job", "status", "return", "std", *["success"] * has_success, "steps", "time"]
    show_table(header, rows, text_columns=2)
    for problem in problems:
        say(problem)
