"""From the command to a solved task, as a whole process: the first run, and later ones."""

import math
import statistics
import tempfile
from collections.abc import Callable

from rlrun.core.machine import usable_cores
from scripts.bench import processes
from scripts.bench.processes import Rows
from scripts.peers.job import Job

Solver = Callable[[int, str], float]  # the seconds for a seed, given a folder for its cache


def solve_cartpole(repeats: int) -> Rows:
    def rejax(seed: int, cache: str) -> float:
        job = Job("CartPole-v1", 256, 16, epochs=3, threads=usable_cores(), seed=seed)
        measured = processes.peer(
            "jax_rejax:solve_cartpole",
            job,
            JAX_COMPILATION_CACHE_DIR=cache,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        return measured.seconds if measured.result else math.inf

    ours, theirs = (_first_and_later(each, 5) for each in (_rlrun("cartpole", 475), rejax))
    for run, our, their in zip(("first run", "later runs"), ours, theirs, strict=True):
        yield [f"CartPole to 475, {run}", _comparison(our, "Rejax", their, seeds=5)]


def solve_pendulum(repeats: int) -> Rows:
    def sb3(seed: int) -> float:
        measured = processes.peer("sb3:solve_pendulum", Job("Pendulum-v1", 4, seed=seed))
        is_solved, excused = measured.result["is_solved"], measured.result["excused_seconds"]
        return measured.seconds - excused if is_solved else math.inf

    ours = _first_and_later(_rlrun("pendulum", -175), repeats)
    theirs = processes.median_of(repeats, sb3)  # it has nothing to cache
    for run, our in zip(("first run", "later runs"), ours, strict=True):
        yield [f"Pendulum to -175, {run}", _comparison(our, "SB3", theirs, repeats)]


def _rlrun(env: str, goal: float) -> Solver:
    def solve(seed: int, cache: str) -> float:
        overrides = [f"env={env}", f"stop_at_return={goal}", f"seed={seed}"]
        measured = processes.train(overrides, RLRUN_CACHE_DIR=cache)
        return measured.seconds if measured.result["best_return"] >= goal else math.inf

    return solve


def _first_and_later(solve: Solver, seeds: int) -> list[float]:
    pairs = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as cache:
            pairs.append((solve(seed, cache), solve(seed, cache)))
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def _comparison(ours: float, peer: str, theirs: float, seeds: int) -> str:
    over = f"median of {seeds} seeds" if seeds > 1 else "one seed"
    return f"{ours:.1f} s; {peer} {theirs:.1f} s; {theirs / ours:.1f}x ({over})"
