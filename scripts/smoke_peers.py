"""Runs each CPU peer of the benchmark for a moment, in the environment that `make bench` uses."""

import dataclasses

from scripts.bench.processes import peer
from scripts.bench.workloads import MAIN, PEERS


def main() -> None:
    jobs = {name: each.job for each in reversed(MAIN.values()) for name in each.peers}
    for name, job in jobs.items():
        measured = peer(PEERS[name], dataclasses.replace(job, envs=8, seconds=0.1))
        print(f"{name} ran in {measured.seconds:.0f} s.")


if __name__ == "__main__":
    main()
