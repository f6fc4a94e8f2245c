"""Times rlrun beside its peers, and prints Markdown tables. Run nothing else meanwhile."""

import argparse
from collections.abc import Iterable, Sequence

import torch

from rlrun.runs.meta import describe_hardware
from scripts.bench import throughput, whole
from scripts.bench.workloads import MAIN, OTHERS


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    workloads = MAIN | OTHERS
    sets = {"main": [*MAIN], "others": [*OTHERS], "whole": [*whole.MEASUREMENTS]}
    known = [*sets, *workloads, *whole.MEASUREMENTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    usual = [*sets] if arguments.device == "cpu" else ["main"]
    names = [name for given in arguments.names or usual for name in sets.get(given, [given])]
    if unknown := set(names) - set(known):
        parser.error(f"{', '.join(unknown)} is not among: {', '.join(known)}")

    print(describe_hardware(torch.device(arguments.device)), f"torch {torch.__version__}")
    if chosen := {name: workloads[name] for name in names if name in workloads}:
        print_table(
            throughput.HEADER,
            throughput.rows(chosen, workloads, arguments.repeats, arguments.device),
        )
    if measurements := [whole.MEASUREMENTS[name] for name in names if name in whole.MEASUREMENTS]:
        print_table(
            whole.HEADER, (row for measure in measurements for row in measure(arguments.repeats))
        )


main()
