"""Trains the two robots as a new user would, and rewrites their table in the manual.

Each run has all the cores, and an empty compile cache. It takes about 25 minutes.
"""

import argparse
import json
import tempfile
from pathlib import Path

from scripts.bench import processes
from scripts.pages import DOCS, replace_table
from scripts.scores import SEEDS

HEADER = ("env", "seed", "result", "seconds", "MB")
EPISODES = 1000
RESULTS = {
    "quadruped": lambda score: (
        f"a speed error of {score['metrics']['info/speed_error']:.3f} m/s, and "
        f"{1 - score['terminated_rate']:.1%} stay up"
    ),
    "quadrotor": lambda score: f"{score['success_rate']:.1%} end within 10 cm",
}


def measure(env: str, seed: int) -> list[str]:
    folder = Path(f"outputs/robot_scores/{env}_{seed}")
    if folder.exists():
        raise SystemExit(f"{folder} exists. Move or delete it, so that the run is timed whole.")
    with tempfile.TemporaryDirectory() as cache:
        overrides = (f"env={env}", f"seed={seed}", f"hydra.run.dir={folder}")
        _, seconds, megabytes = processes.rlrun("train", *overrides, RLRUN_CACHE_DIR=cache)
    scored = processes.rlrun("eval", str(folder), f"--episodes={EPISODES}", "--json")
    result = RESULTS[env](json.loads(scored.result))
    return [f"`{env}`", str(seed), result, f"{seconds:.0f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", choices=RESULTS)
    chosen = parser.parse_args().env
    for env in [chosen] if chosen else RESULTS:
        for seed in SEEDS:
            print(*(row := measure(env, seed)), flush=True)
            replace_table(DOCS / "scores.md", HEADER, [row], key_columns=2)


if __name__ == "__main__":
    main()
