"""Runs each of the benchmark's peers for a moment, in the environment that `make bench` uses."""

import dataclasses

from scripts.bench.processes import peer
from scripts.bench.workloads import MAIN, PEERS


def main() -> None:
    for name, function in PEERS.items():
        job = next(workload.job for workload in MAIN.values() if name in workload.peers)
        measured = peer(function, dataclasses.replace(job, envs=8, seconds=0.1))
        print(f"{name} ran in {measured.seconds:.0f} s.")


if __name__ == "__main__":
    main()
