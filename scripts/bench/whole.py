"""Wall time of whole commands: start-up, everyday use, saving, sweeps and reports."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rlrun import load_policy
from rlrun.config.compose import compose
from rlrun.core import formats
from rlrun.core.files import write_json
from rlrun.runs.checkpoints import Checkpoints, read_checkpoint
from rlrun.runs.folder import Run
from rlrun.training.plan import make_plan
from rlrun.training.resources import Resources
from scripts.bench import processes
from scripts.bench.processes import Rows, median_of
from scripts.bench.workloads import MAIN, Workload
from scripts.peers.job import Job, steady_speed


def start_up(repeats: int) -> Rows:
    """The time outside the training loop, for one iteration of the wide workload."""
    with tempfile.TemporaryDirectory() as cache:

        def overhead(compiles: str) -> float:
            overrides = [*MAIN["wide"].overrides(), "steps=1", "device=cpu", f"compile={compiles}"]
            measured = processes.train(overrides, RLRUN_CACHE_DIR=cache)
            return float(measured.seconds - measured.result["seconds"])

        first = overhead("true")
        cached = median_of(repeats, lambda _: overhead("true"))
        eager = median_of(repeats, lambda _: overhead("false"))
    yield [
        "Start-up of `wide`: eager, from the compile cache, compiling",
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

        seconds = median_of(20, save)
        share = seconds / run.config.checkpoint.every_seconds
    yield [
        "Writing a checkpoint of the wide workload",
        f"{1000 * seconds:.0f} ms, {share:.2%} of the default interval",
    ]


def long_run(repeats: int) -> Rows:
    wide = MAIN["wide"]
    processes.train([*wide.overrides(), "steps=1"])
    short, long = (processes.train([*wide.overrides(), f"steps={n * wide.steps}"]) for n in (1, 10))
    speed = long.result["speed"] / short.result["speed"]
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


def auto(repeats: int) -> Rows:
    """`compile=auto` runs one of the two fixed choices, so only those are timed."""
    jobs = {
        "CartPole's recipe": ["env=cartpole"],
        "`narrow` for 100k steps": [*MAIN["narrow"].overrides(), "steps=1e5"],
        "`wide` for 4M steps": [*MAIN["wide"].overrides(), "steps=4e6"],
        "ARS with Pendulum's recipe": ["algo=ars", "env=pendulum"],
    }
    for name, overrides in jobs.items():
        seconds = {}
        for compiles in (False, True):
            with tempfile.TemporaryDirectory() as empty:
                fixed = [*overrides, f"compile={compiles}", "device=cpu"]
                seconds[compiles] = processes.train(fixed, RLRUN_CACHE_DIR=empty).seconds
        config = compose([*overrides, "compile=auto", "device=cpu"])
        chosen = seconds[make_plan(config, Resources.of_process(), print).config.compile is True]
        yield [
            f"`compile=auto`, nothing cached: {name}",
            f"eager {seconds[False]:.1f} s, compiled {seconds[True]:.1f} s; "
            f"auto takes {chosen / min(seconds.values()):.2f}x the better one",
        ]


def usage(repeats: int) -> Rows:
    """Everyday jobs besides training, on Gymnasium's Pendulum."""
    with tempfile.TemporaryDirectory() as folder:
        job, run = Job("Pendulum-v1", 16, 32, path=f"{folder}/model"), f"{folder}/run"
        shape = Workload(job, "env=gym env.id=Pendulum-v1 compile=auto", steps=1).overrides()
        commands = {
            "Training for one iteration": ("start", ["train", *shape, f"hydra.run.dir={run}"]),
            "Resuming for one more": ("resume", ["resume", run, "steps=1024"]),
            "Evaluating 100 episodes": ("evaluate", ["eval", run, "--episodes=100"]),
        }
        for name, (function, line) in commands.items():
            ours = processes.rlrun(*line).seconds
            theirs = processes.peer(f"sb3:{function}", job).seconds
            yield [name, f"{ours:.1f} s; SB3 {theirs:.1f} s"]
        policy, observation = load_policy(run), np.zeros(3, np.float32)
        ours = 1e6 / steady_speed(lambda: len(policy(observation)), job.seconds)
        theirs = 1e6 / processes.peer("sb3:calls_per_second", job).result
        yield ["One call of a loaded policy", f"{ours:.0f} µs; SB3 {theirs:.0f} µs"]


def sweep(repeats: int) -> Rows:
    grid = ["train", "-m", "algo=ppo,ars", "latency.obs.lag=0,4"]
    cores, times = sorted(os.sched_getaffinity(0)), []
    try:
        with tempfile.TemporaryDirectory() as folder:  # fills the compile cache
            processes.rlrun(*grid, "seed=0", f"hydra.sweep.dir={folder}")
        for count in (1, 2):
            os.sched_setaffinity(0, cores[:count])
            with tempfile.TemporaryDirectory() as folder:
                times.append(
                    processes.rlrun(*grid, "seed=0,1,2,3,4", f"hydra.sweep.dir={folder}").seconds
                )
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
            f"`{name}` on one rank and on two",
            f"{one} and {two} steps/s; {speeds[1] / speeds[0]:.2f}x",
        ]
