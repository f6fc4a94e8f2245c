"""Steps per second in steady state. The trainers take turns, so that noise hits them alike."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rlrun import formats
from rlrun.machine import usable_cores
from scripts.bench import processes
from scripts.bench.processes import Measured
from scripts.bench.workloads import PEERS, Workload

HEADER = ("workload", "job", "rlrun", "peers", "ratio", "share of the limit")


def rows(
    workloads: dict[str, Workload], known: dict[str, Workload], repeats: int, device: str
) -> Iterator[list[str]]:
    for name, workload in workloads.items():
        baseline = {workload.baseline: known[workload.baseline]} if workload.baseline else {}
        ours = {
            key: [*each.overrides(), f"device={device}"]
            for key, each in ({"rlrun": workload} | baseline).items()
        }
        for overrides in ours.values():
            # Fills the compile cache, so that the compiler's memory is not taken for the run's.
            processes.train([*overrides, "steps=1", "eval.episodes=1"])
        job = replace(workload.job, device=device)
        threads = dict.fromkeys(workload.peers, sorted({1, usable_cores()}))
        samples: dict[str, list[Measured]] = defaultdict(list)
        limits = []
        for _ in range(repeats):
            for key, overrides in ours.items():
                measured = processes.train(overrides)
                samples[key].append(measured._replace(result=measured.result["speed"]))
            for peer, counts in threads.items():
                # The first round tries each thread count, and the later ones keep the best.
                tried = {n: processes.peer(PEERS[peer], replace(job, threads=n)) for n in counts}
                best = max(tried, key=lambda count: tried[count].result)
                samples[peer].append(tried[best])
                threads[peer] = [best]
            if workload.limit and device == "cpu":
                limits.append(workload.limit(job))
        yield [f"`{name}`", workload.describe(), *_cells(samples, limits)]


def _cells(samples: dict[str, list[Measured]], limits: list[float]) -> list[str]:
    speeds = {key: [each.result for each in values] for key, values in samples.items()}
    peaks = {key: max(each.megabytes for each in values) for key, values in samples.items()}
    ours = statistics.median(speeds["rlrun"])
    others = {key: statistics.median(values) for key, values in speeds.items() if key != "rlrun"}
    limit = statistics.median(limits) if limits else None
    return [
        f"{_spread(speeds['rlrun'])}, {peaks['rlrun']:.0f} MB",
        "; ".join(f"{key} {_spread(speeds[key])}, {peaks[key]:.0f} MB" for key in others),
        "; ".join(
            f"{ours / others[key]:.2f}x {key}"
            for key in sorted(others, key=others.__getitem__, reverse=True)
        ),
        f"{ours / limit:.0%} of {formats.count(limit)}" if limit else "",
    ]


def _spread(values: list[float]) -> str:
    """The median, and half the range as a share of it."""
    median = statistics.median(values)
    spread = f" ±{(max(values) - min(values)) / 2 / median:.0%}" if len(values) > 1 else ""
    return formats.count(median) + spread
