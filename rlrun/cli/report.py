"""`rlrun report`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.common import JsonOption, keeping_stdout_clean, print_json, writing
from rlrun.core.imports import require
from rlrun.errors import UsageError
from rlrun.terminal.console import say, show_table, warn


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders of them.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="By default report.html in the first folder.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The value to measure the time to.")
    ] = None,
    metric: Annotated[
        str, typer.Option(help="What to compare, named as for eval.metric.")
    ] = "return",
    minimize: Annotated[
        bool, typer.Option("--minimize", help="Less is better, as with eval.goal=min.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Compare runs across seeds: one HTML page, with its tables as CSV and LaTeX."""
    require("plot", "jinja2", "matplotlib", "scipy")
    page = out or folders[0] / "report.html"
    if page.suffix not in (".html", ".htm"):
        raise UsageError(f"--out {page} must end in .html.")
    if not math.isfinite(threshold or 0):
        raise UsageError(f"--threshold {threshold} must be a finite number.")
    with keeping_stdout_clean():
        from rlrun.config.criterion import Criterion
        from rlrun.tools.report.analysis import analyse
        from rlrun.tools.report.groups import by_environment, read_seeds
        from rlrun.tools.report.tables import text_columns, text_rows
        from rlrun.tools.report.writer import as_plain, files_folder, write_report

        seeds = read_seeds(folders, Criterion(metric), warn)
        goals = [x.settings["eval.goal"] for x in seeds if x.settings.get("eval.metric") == metric]
        criterion = Criterion(metric, -1 if minimize or set(goals) == {"min"} else 1)
        finished = [seed for seed in seeds if seed.status == "finished"]
        if finished and all(seed.delivered is None for seed in finished):
            known = dict.fromkeys(name for seed in finished for name in seed.reported)
            raise UsageError(
                f"No run has --metric {metric}. They have: {', '.join(['return', *known])}."
            )
        environments = by_environment(seeds)
        sections = [
            analyse(name, groups, criterion, threshold) for name, groups in environments.items()
        ]
        with writing(page):
            write_report(sections, page)
    if as_json:
        print_json(as_plain(sections) | {"page": str(page)})
        return
    for section in sections:
        for table in section.tables:
            if table.rows and table.key != "runs":
                say(f"{section.environment}: {table.title}. {table.note}\n")
                show_table(list(table.columns.values()), text_rows(table), text_columns(table))
                say()
    say(f"Wrote {page}, and its tables and figures in {files_folder(page)}")
