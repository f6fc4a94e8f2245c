"""Trains each recipe on fresh seeds, scores it in Gymnasium, and rewrites the manual's table.

All rows take about 90 minutes of one core. Results stay in `outputs/scores`, so a second call
trains only what is missing, or what has a changed config.
"""

import argparse
import hashlib
import json
import os
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from rlrun.config.compose import compose
from rlrun.core import formats
from rlrun.core.files import write_json
from rlrun.runs.folder import Run
from scripts.bench import processes
from scripts.pages import DOCS, replace_table

SEEDS = (100, 101, 102)  # none of which tuning has seen
FOLDER = Path("outputs/scores")
HEADER = ("env", "algo", "median", "seeds", "target", "RL Zoo", "steps", "seconds")


class Row(NamedTuple):
    env: str
    gym_id: str
    episodes: int
    algo: str
    target: int
    reference: int | None


# The references are single runs of RL Baselines3 Zoo, on older versions of the MuJoCo tasks.
_TASKS: dict[tuple[str, str, int], dict[str, tuple[int, int | None]]] = {
    ("acrobot", "Acrobot-v1", 100): {"ppo": (-80, -74), "ars": (-85, -83)},
    ("pendulum", "Pendulum-v1", 1000): {"ppo": (-160, -172), "ars": (-200, -213)},
    ("mountain_car", "MountainCar-v0", 100): {"ppo": (-110, -110), "ars": (-115, -122)},
    ("mountain_car_continuous", "MountainCarContinuous-v0", 100): {
        "ppo": (90, 88),
        "ars": (93, 97),
    },
    ("lunar_lander", "LunarLander-v3", 100): {"ppo": (250, 242), "ars": (200, None)},
    ("swimmer", "Swimmer-v5", 20): {"ppo": (300, 282), "ars": (350, 355)},
    ("hopper", "Hopper-v5", 20): {"ppo": (3000, 2410), "ars": (3200, 3344)},
    ("half_cheetah", "HalfCheetah-v5", 20): {"ppo": (5800, 5819), "ars": (4800, 4815)},
    ("walker2d", "Walker2d-v5", 20): {"ppo": (3500, 3479)},
    ("ant", "Ant-v5", 20): {"ppo": (3000, 1327)},
}
ROWS = [Row(*task, algo, *goals) for task in _TASKS for algo, goals in _TASKS[task].items()]


class Trial:
    """One seed of a row."""

    def __init__(self, row: Row, seed: int) -> None:
        self.row = row
        self._overrides = [f"algo={row.algo}", f"env={row.env}", f"seed={seed}"]
        config = hashlib.sha256(compose(self._overrides).model_dump_json().encode()).hexdigest()
        self._folder = FOLDER / f"{row.algo}_{row.env}_{seed}_{config[:8]}"
        self._file = self._folder / "score.json"

    @property
    def result(self) -> dict[str, float] | None:
        return json.loads(self._file.read_text()) if self._file.exists() else None

    def play(self, core: int) -> None:
        os.sched_setaffinity(0, [core])  # of this thread, whose child processes inherit it
        run, row = Run(self._folder), self.row
        # A run that was cut short goes on, and the time that it has had counts.
        earlier = run.metrics[-1]["seconds"] if run.exists() and run.metrics else 0
        seconds = processes.rlrun("train", *self._overrides, f"hydra.run.dir={run}").seconds
        in_gymnasium = ["env=gym", f"env.id={row.gym_id}", f"--episodes={row.episodes}", "--json"]
        score = json.loads(processes.rlrun("eval", str(run), *in_gymnasium).result)["return_mean"]
        result = {"score": score, "steps": run.summary["steps"], "seconds": earlier + seconds}
        write_json(self._file, result)
        print(*self._overrides, result, flush=True)


def play_all(trials: list[Trial]) -> None:
    """Each on a core of its own."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def play(trial: Trial) -> None:
        core = free.get()
        try:
            trial.play(core)
        finally:
            free.put(core)

    with ThreadPoolExecutor(free.qsize()) as pool:
        list(pool.map(play, trials))


def cells(row: Row, results: list[dict[str, float]]) -> list[str]:
    def median(key: str) -> float:
        return statistics.median(result[key] for result in results)

    def shown(score: float) -> str:
        return f"{score:,.{0 if abs(score) >= 1000 else 1}f}"

    verdict = "" if median("score") >= row.target else ", missed"
    return [
        f"`{row.env}`",
        row.algo.upper(),
        f"**{shown(median('score'))}**",
        "; ".join(map(shown, sorted(result["score"] for result in results))),
        f"{row.target:,}{verdict}",
        "" if row.reference is None else f"{row.reference:,}",
        formats.count(median("steps")),
        f"{median('seconds'):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="rows to train, such as ppo_hopper")
    pattern = parser.parse_args().pattern
    trials = [Trial(row, seed) for seed in SEEDS for row in ROWS]
    chosen = [each for each in trials if re.search(pattern, f"{each.row.algo}_{each.row.env}")]
    if not chosen:
        parser.error(f"no row matches {pattern}")
    play_all([trial for trial in chosen if trial.result is None])
    finished = []
    for row in ROWS:
        results = [trial.result for trial in trials if trial.row == row and trial.result]
        if len(results) == len(SEEDS):
            finished.append(cells(row, results))
    replace_table(DOCS / "scores.md", HEADER, finished, key_columns=2)


if __name__ == "__main__":
    main()
