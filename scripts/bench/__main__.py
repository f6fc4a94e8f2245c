"""Times rlrun beside its peers, and prints Markdown tables. Run nothing else meanwhile."""

import argparse
import sys
from collections.abc import Sequence

import torch

from rlrun.runs.meta import describe_hardware
from scripts.bench import plot, solving, throughput, whole
from scripts.bench.processes import Rows
from scripts.bench.workloads import GPU, MAIN, OTHERS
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


def show(header: Sequence[str], rows: Rows, writes: bool) -> bool:
    """Returns whether any row failed."""
    has_failed = False
    print(f"\n{table_line(header)}\n{table_line(['---'] * len(header))}")
    for row in rows:
        print(table_line(row), flush=True)
        has_failed |= "failed" in row
        if writes and "failed" not in row:
            replace_table(PAGE, header, [row])
    return has_failed


def main() -> None:
    sets = {"main": [*MAIN], "others": [*OTHERS], "whole": [*_MEASUREMENTS]}
    on_cpu = ", ".join([*sets, *MAIN, *OTHERS, *_MEASUREMENTS])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"by default all of: {on_cpu}. On a GPU: {', '.join(GPU)}"
    )
    parser.add_argument("--repeats", type=int, help="by default 3, and 1 on a GPU")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--write", action="store_true", help="update the manual's tables and plot")
    arguments = parser.parse_args()
    workloads = MAIN | OTHERS
    if arguments.device == "cuda":
        workloads, sets = GPU, {"main": [*GPU]}
        if not torch.cuda.is_available():
            parser.error("--device cuda needs a GPU, and torch sees none")
        if arguments.write:
            parser.error("--write is for the CPU's tables")
    arguments.repeats = arguments.repeats or (1 if arguments.device == "cuda" else 3)
    known = {name for members in sets.values() for name in members}
    names = [name for given in arguments.names or sets for name in sets.get(given, [given])]
    if unknown := set(names) - known:
        parser.error(f"{', '.join(unknown)} is not among: {', '.join(sorted(known))}")

    print(describe_hardware(torch.device(arguments.device)), f"torch {torch.__version__}")
    has_failed = False
    if chosen := {name: workloads[name] for name in names if name in workloads}:
        rows = throughput.rows(chosen, workloads, arguments.repeats, arguments.device)
        has_failed = show(throughput.HEADER, rows, arguments.write)
    if measurements := [_MEASUREMENTS[name] for name in names if name in _MEASUREMENTS]:
        rows = (row for measure in measurements for row in measure(arguments.repeats))
        show(("measurement", "result"), rows, arguments.write)
    if arguments.write and chosen.keys() & MAIN.keys():
        table = table_rows(PAGE, throughput.HEADER)
        plot.draw([row for row in table if row[0].strip("`") in MAIN], DOCS / "images/speed.png")
    sys.exit(has_failed)


main()
