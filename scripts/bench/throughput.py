"""Steps per second in steady state. The trainers take turns, so that noise hits them alike."""

import importlib.util
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rlrun.config.schema import Config
from rlrun.core import formats
from rlrun.core.machine import usable_cores
from rlrun.engine import BACKENDS
from scripts.bench import processes
from scripts.bench.processes import Measured
from scripts.bench.workloads import PEERS, Workload

HEADER = ("workload", "job", "rlrun", "peers", "ratio", "share of the limit")


def rows(
    workloads: dict[str, Workload], known: dict[str, Workload], repeats: int, device: str
) -> Iterator[list[str]]:
    """A workload that fails is reported in its row, and does not stop the others."""
    # This fills the compile cache, so that the compiler's memory is not taken for a run's.
    fills = ThreadPoolExecutor(len(workloads) if device == "cuda" else 1)
    with fills:
        for workload in filter(_is_available, workloads.values()):
            for overrides in _our_runs(workload, known, device).values():
                fills.submit(processes.train, [*overrides, "steps=1", "eval.episodes=1"])
    for name, workload in workloads.items():
        cells = [f"needs {workload.needs}", "", "", ""]
        try:
            if _is_available(workload):
                cells = _measure(workload, _our_runs(workload, known, device), repeats, device)
        except processes.Failed as failure:
            print(failure, file=sys.stderr)
            cells[0] = "failed"
        yield [f"`{name}`", workload.describe(), *cells]


def _is_available(workload: Workload) -> bool:
    return workload.needs is None or importlib.util.find_spec(workload.needs) is not None


def _our_runs(workload: Workload, known: dict[str, Workload], device: str) -> dict[str, list[str]]:
    baseline = {workload.baseline: known[workload.baseline]} if workload.baseline else {}
    runs = {"rlrun": workload} | baseline
    return {key: [*each.overrides(), f"device={device}"] for key, each in runs.items()}


def _measure(
    workload: Workload, ours: dict[str, list[str]], repeats: int, device: str
) -> list[str]:
    job, is_cpu = replace(workload.job, device=device), device == "cpu"
    thread_counts = sorted({1, usable_cores()}) if is_cpu else [usable_cores()]
    threads = dict.fromkeys(workload.peers, thread_counts)
    samples: dict[str, list[Measured]] = defaultdict(list)
    limits = []
    for _ in range(repeats):
        for key, overrides in ours.items():
            measured = processes.train(overrides)
            if "compile=false" not in overrides:
                _require_fastest_backend(measured.result["config"])
            speed = measured.result["speed" if is_cpu else "late_speed"]
            samples[key].append(measured._replace(result=speed))
        for peer, counts in threads.items():
            # The first round tries each thread count, and the later ones keep the best.
            tried = {n: processes.peer(PEERS[peer], replace(job, threads=n)) for n in counts}
            best = max(tried, key=lambda count: tried[count].result)
            samples[peer].append(tried[best])
            threads[peer] = [best]
        if workload.limit and is_cpu:
            limits.append(workload.limit(job))
    return _cells(samples, limits)


def _require_fastest_backend(config: Config) -> None:
    if config.backend != BACKENDS[config.device][0]:
        raise processes.Failed(f"The run fell back to backend={config.backend}.")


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
