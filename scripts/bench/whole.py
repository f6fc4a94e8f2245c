"""Wall time of whole commands: to a solved task, start-up, saving, sweeps and reports."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from rlrun import formats
from rlrun.runs.checkpoints import Checkpoints, read_checkpoint
from rlrun.runs.files import write_json
from rlrun.runs.folder import Run
from scripts.bench import processes
from scripts.bench.workloads import MAIN
from scripts.peers.job import Job

HEADER = ("measurement", "result")

Rows = Iterator[list[str]]


def _median(times: int, measure: Callable[[int], float]) -> float:
    return statistics.median(map(measure, range(times)))


def _to_solve(overrides: str, goal: float, seed: int) -> float:
    with tempfile.TemporaryDirectory() as empty:
        settings = [*overrides.split(), f"stop_at_return={goal}", f"seed={seed}"]
        measured = processes.train(settings, RLRUN_CACHE_DIR=empty)
    return measured.seconds if measured.result["best_return"] >= goal else float("inf")


def solve_cartpole(repeats: int) -> Rows:
    def rejax(seed: int) -> float:
        job = Job("CartPole-v1", 256, 16, epochs=3, threads=len(os.sched_getaffinity(0)))
        measured = processes.peer("jax_rejax:solve_cartpole", replace(job, seed=seed))
        return measured.seconds if measured.result else float("inf")

    ours, theirs = _median(5, lambda seed: _to_solve("env=cartpole", 475, seed)), _median(5, rejax)
    yield [
        "CartPole to 475, nothing cached, median of 5 seeds",
        f"{ours:.1f} s; Rejax {theirs:.1f} s; {theirs / ours:.1f}x",
    ]


def solve_pendulum(repeats: int) -> Rows:
    def sb3(seed: int) -> float:
        measured = processes.peer("sb3:solve_pendulum", Job("Pendulum-v1", 4, seed=seed))
        return (
            measured.seconds - measured.result["excused_seconds"]
            if measured.result["is_solved"]
            else float("inf")
        )

    ours, theirs = (
        _median(repeats, lambda seed: _to_solve("env=pendulum", -175, seed)),
        _median(repeats, sb3),
    )
    yield [
        f"Pendulum to -175, nothing cached, median of {repeats} seed(s)",
        f"{ours:.1f} s; SB3 {theirs:.1f} s; {theirs / ours:.1f}x",
    ]


def start_up(repeats: int) -> Rows:
    """The time outside the training loop, for one iteration of the wide workload."""
    with tempfile.TemporaryDirectory() as cache:

        def overhead(compiles: str) -> float:
            overrides = [*MAIN["wide"].overrides(), "steps=1", "device=cpu", f"compile={compiles}"]
            measured = processes.train(overrides, RLRUN_CACHE_DIR=cache)
            return float(measured.seconds - measured.result["seconds"])

        first = overhead("true")
        cached = _median(repeats, lambda _: overhead("true"))
        eager = _median(repeats, lambda _: overhead("false"))
    yield [
        "Start-up: eager, compiled from the cache, compiling",
        f"{eager:.1f} s, {cached:.1f} s, {first:.1f} s",
    ]


def saving(repeats: int) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        processes.rlrun("train", *MAIN["wide"].overrides(), "steps=1", f"hydra.run.dir={folder}")
        run = Run(Path(folder))
        checkpoints = Checkpoints(run)
        state = read_checkpoint(checkpoints.last)

        def save(_: int) -> float:
            started = time.perf_counter()
            checkpoints.save_last(state, keep=3)
            return time.perf_counter() - started

        seconds = _median(20, save)
        share = seconds / run.config.checkpoint.every_seconds
    yield [
        "Writing a checkpoint of the wide workload",
        f"{1000 * seconds:.0f} ms, {share:.2%} of the default interval",
    ]


def long_run(repeats: int) -> Rows:
    wide = MAIN["wide"]
    processes.train([*wide.overrides(), "steps=1"])
    short, long = (processes.train([*wide.overrides(), f"steps={n * wide.steps}"]) for n in (1, 10))
    speed = long.result["steps_per_second"] / short.result["steps_per_second"]
    yield [
        "A wide run ten times as long",
        f"{speed:.0%} of the speed; {long.megabytes:.0f} MB against {short.megabytes:.0f} MB",
    ]


def commands(repeats: int) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f"train hydra.run.dir={folder}",
            *(f"{name} {folder}" for name in ("eval", "margin", "export", "report", "resume")),
        ]
        times = {
            line.split()[0]: processes.rlrun(*line.split()).seconds
            for line in [*lines, "check", "list", "--help"]
        }
    yield [
        "Each command on the pole",
        ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items()),
    ]


def sweep(repeats: int) -> Rows:
    grid = ["train", "-m", "algo=ppo,ars", "seed=0,1,2,3,4", "latency.obs.lag=0,4"]
    cores, times = sorted(os.sched_getaffinity(0)), []
    try:
        for count in (1, 2):
            os.sched_setaffinity(0, cores[:count])
            with tempfile.TemporaryDirectory() as folder:
                times.append(processes.rlrun(*grid, f"hydra.sweep.dir={folder}").seconds)
    finally:
        os.sched_setaffinity(0, cores)
    yield [
        "A sweep of 20 jobs on one core and on two",
        f"{times[0]:.0f} s and {times[1]:.0f} s; {times[0] / times[1]:.2f}x",
    ]


def report(repeats: int) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        template, times = Path(folder, "template"), []
        processes.rlrun("train", "env=cartpole", f"hydra.run.dir={template}")
        for count in (50, 500):
            for index in range(count):
                copy = shutil.copytree(template, Path(folder, str(count), str(index)))
                meta = Run(copy).meta
                meta["requested"]["optim"]["lr"] = 1e-4 * (1 + index // 5)  # groups of five seeds
                write_json(copy / "meta.json", meta)
            times.append(processes.rlrun("report", str(Path(folder, str(count)))).seconds)
    yield ["A report over 50 runs and over 500", f"{times[0]:.1f} s and {times[1]:.1f} s"]


def ranks(repeats: int) -> Rows:
    """Each rank has one core and half of the environments."""
    for name in ("wide", "population"):
        overrides, speeds = [*MAIN[name].overrides(), "threads=1", "device=cpu"], []
        for count in (1, 2):
            with tempfile.TemporaryDirectory() as folder:
                torchrun = [
                    sys.executable,
                    "-m",
                    "torch.distributed.run",
                    f"--nproc-per-node={count}",
                    "--master-addr=127.0.0.1",
                ]
                processes.run(
                    [*torchrun, "-m", "rlrun", "train", *overrides, f"hydra.run.dir={folder}"],
                    GLOO_SOCKET_IFNAME="lo",
                )
                speeds.append(Run(Path(folder)).summary["steps_per_second"])
        one, two = map(formats.count, speeds)
        yield [
            f"{name} on one rank and on two",
            f"{one} and {two} steps/s; {speeds[1] / speeds[0]:.2f}x",
        ]


MEASUREMENTS = {
    function.__name__.replace("_", "-"): function
    for function in (
        solve_cartpole,
        solve_pendulum,
        start_up,
        saving,
        long_run,
        commands,
        sweep,
        report,
        ranks,
    )
}
