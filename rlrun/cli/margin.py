"""`rlrun margin`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlrun.cli.common import (
    CheckpointsOption,
    JsonOption,
    keeping_stdout_clean,
    print_json,
    runs_and_overrides,
    writing,
)
from rlrun.core import formats
from rlrun.core.display import Display
from rlrun.core.files import write_atomically
from rlrun.core.imports import require
from rlrun.errors import RlrunError, UsageError
from rlrun.terminal.console import say, show_table, warn

if TYPE_CHECKING:
    from rlrun.launch.jobs import Job
    from rlrun.runs.folder import Run
    from rlrun.tools.margin.result import Axis, Margin

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def margin(
    arguments: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs or sweeps, and any overrides.")
    ],
    checkpoint: CheckpointsOption = None,
    episodes: Annotated[int, typer.Option(min=2, help="For each condition.")] = 20,
    max_lag: Annotated[
        int | None, typer.Option(help="In steps. By default 8, or twice the training lag.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The figure. By default margin.png in the first folder.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find how much latency, noise and model error a policy survives."""
    folders, overrides = runs_and_overrides(arguments)
    if out and out.suffix not in _FIGURE_SUFFIXES:
        raise UsageError(f"--out {out} must end in one of {', '.join(_FIGURE_SUFFIXES)}.")
    with keeping_stdout_clean():
        from rlrun.launch.discovery import jobs_in
        from rlrun.runs.checkpoints import NoCheckpoint
        from rlrun.tools.margin.result import FILE

        if out:
            require("plot", "matplotlib")
        request = _Request(checkpoint or [], episodes, max_lag, overrides)
        margins, skipped = request.measure_all(jobs_in(folders, warn))
        figure = _draw(margins, out or folders[0] / "margin.png")
    if as_json:
        print_json(
            {
                "runs": [each.model_dump(mode="json") for each in margins],
                "skipped": [{"run": run, "reason": str(error)} for run, error in skipped.items()],
                "figure": figure and str(figure),
            }
        )
    else:
        for each in margins:
            _show(each)
        also = f", and the figure as {figure}" if figure else "."
        say(f"Saved {FILE} in each run's folder{also}")
    for run, error in skipped.items():
        warn(f"Skipped {run}: {error}")
    if not all(isinstance(error, NoCheckpoint) for error in skipped.values()):
        raise typer.Exit(1)


@dataclass(frozen=True)
class _Request:
    """What the command asks of each run."""

    checkpoints: list[str]
    episodes: int
    max_lag: int | None
    overrides: list[str]

    def measure_all(self, jobs: Sequence["Job"]) -> tuple[list["Margin"], dict[str, RlrunError]]:
        """The margins, and the error for each job that could not be measured."""
        from rlrun.sim.gym.live import closing_live_envs
        from rlrun.terminal.progress import open_display

        margins: list[Margin] = []
        skipped = {}
        with open_display() as display, closing_live_envs():
            for job in jobs:
                try:
                    margins += self._measure(job.run, display)
                except RlrunError as error:
                    skipped[str(job.folder)] = error
        if not margins:
            raise next(iter(skipped.values()))
        return margins, skipped

    def _measure(self, run: "Run", display: Display) -> Iterator["Margin"]:
        """The first checkpoint's margin is the one that a report shows."""
        from rlrun.runs.checkpoints import NoCheckpoint, checkpoint_names
        from rlrun.tools.margin.measure import measure_margin
        from rlrun.tools.margin.result import FILE
        from rlrun.tools.trained import open_trained

        if not run.exists():
            raise NoCheckpoint(f"{run} has not started, so it has no checkpoint yet.")
        # Shared seeds, so that runs meet the same episodes.
        settings = ["seed=0", f"eval.episodes={self.episodes}", *self.overrides]
        names = checkpoint_names(run, self.checkpoints)
        for name in names:
            title = f"{run} ({Path(name).name})" if len(names) > 1 else str(run)
            with open_trained(run, name, settings, display.note) as trained:
                if not run.is_finished:
                    display.note(
                        f"{run} is not finished. This is its policy of step {trained.step:,}."
                    )
                margin = measure_margin(trained, title, self.max_lag, display)
            margin.overrides = self.overrides
            path = run.path / (FILE if name == names[0] else f"margin_{Path(name).stem}.json")
            with writing(path):
                write_atomically(path, margin.model_dump_json(indent=1).encode())
            yield margin


def _draw(margins: list["Margin"], path: Path) -> Path | None:
    try:
        require("plot", "matplotlib")
    except UsageError as error:
        warn(f"There is no figure. {error}")
        return None
    from rlrun.tools.margin.plot import draw_margins

    with writing(path):
        write_atomically(path, draw_margins(margins, path.suffix))
    return path


def _show(margin: "Margin") -> None:
    say(
        f"{margin.run}: returns {formats.score(margin.reference_return)} as trained, and "
        f"{formats.score(margin.no_control_return)} without control "
        f"({margin.episodes} episodes each)\n"
    )
    # Axes that were tested at the same values share a table.
    for _, same in itertools.groupby(
        margin.axes.values(), lambda axis: [p.value for p in axis.points]
    ):
        axes = list(same)
        values = [axes[0].label(point.value, with_unit=False) for point in axes[0].points]
        rows = [row for axis in axes for row in _rows(axis, margin.metric)]
        show_table([axes[0].unit_label.strip(), *values], rows)
        say()
    for axis in margin.axes.values():
        say(f"{axis.title}: {axis.verdict}.")
    say()


def _rows(axis: "Axis", metric: str) -> Iterator[list[str]]:
    yield [axis.title, *(formats.score(point.return_mean) for point in axis.points)]
    if any(point.success_rate is not None for point in axis.points):
        yield ["  success", *(f"{point.success_rate or 0:.0%}" for point in axis.points)]
    if any(metric in point.metrics for point in axis.points):
        yield [f"  {metric}", *(formats.score(point.metrics.get(metric)) for point in axis.points)]
