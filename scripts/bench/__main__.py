"""Times rlrun beside its peers, and prints Markdown tables. Run nothing else meanwhile."""

import argparse
from collections.abc import Sequence

import torch

from rlrun.runs.meta import describe_hardware
from scripts.bench import plot, solving, throughput, whole
from scripts.bench.processes import Rows
from scripts.bench.workloads import MAIN, OTHERS
from scripts.pages import DOCS, replace_table, table_line, table_rows

PAGE = DOCS / "performance.md"

_MEASUREMENTS = {
    function.__name__.replace("_", "-"): function
    for function in (
        solving.solve_cartpole,
        solving.solve_pendulum,
        whole.start_up,
        whole.auto,
        whole.usage,
        whole.commands,
        whole.saving,
        whole.long_run,
        whole.sweep,
        whole.report,
        whole.ranks,
    )
}


def show(header: Sequence[str], rows: Rows, writes: bool) -> None:
    print(f"\n{table_line(header)}\n{table_line(['---'] * len(header))}")
    for row in rows:
        print(table_line(row), flush=True)
        if writes:
            replace_table(PAGE, header, [row])


def main() -> None:
    workloads = MAIN | OTHERS
    sets = {"main": [*MAIN], "others": [*OTHERS], "whole": [*_MEASUREMENTS]}
    known = [*sets, *workloads, *_MEASUREMENTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--write", action="store_true", help="update the manual's tables and plot")
    arguments = parser.parse_args()
    usual = [*sets] if arguments.device == "cpu" else ["main"]
    names = [name for given in arguments.names or usual for name in sets.get(given, [given])]
    if unknown := set(names) - set(known):
        parser.error(f"{', '.join(unknown)} is not among: {', '.join(known)}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, and torch sees none")
    if arguments.device == "cuda" and (arguments.write or set(names) & set(_MEASUREMENTS)):
        parser.error("--write and the measurements of whole commands are for the CPU")

    print(describe_hardware(torch.device(arguments.device)), f"torch {torch.__version__}")
    if chosen := {name: workloads[name] for name in names if name in workloads}:
        rows = throughput.rows(chosen, workloads, arguments.repeats, arguments.device)
        show(throughput.HEADER, rows, arguments.write)
    if measurements := [_MEASUREMENTS[name] for name in names if name in _MEASUREMENTS]:
        rows = (row for measure in measurements for row in measure(arguments.repeats))
        show(("measurement", "result"), rows, arguments.write)
    if arguments.write and chosen.keys() & MAIN.keys():
        table = table_rows(PAGE, throughput.HEADER)
        plot.draw([row for row in table if row[0].strip("`") in MAIN], DOCS / "images/speed.png")


main()
