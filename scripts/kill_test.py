"""Kills training with SIGKILL at random moments, and compares each resumed run with its twin."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from rlrun.runs.checkpoints import load_checkpoint
from rlrun.runs.folder import Run

# Saving at every iteration makes many of the kills land inside a write.
_COMMON = "recipe=none device=cpu threads=1 eval.episodes=3 checkpoint.every_seconds=0"
_PPO = "algo.num_envs=8 algo.rollout_steps=32 algo.epochs=2 algo.minibatches=2"
_LAGS = "latency.obs.lag=0..2 latency.obs.hold_prob=0.5 latency.action.lag=1"

CASES = [
    f"{_PPO} steps=12000 compile=false {_LAGS} optim=lamb",
    "algo=ars env=gym env.id=CartPole-v1 env.workers=0 algo.directions=4 steps=20000 compile=false",
    f"{_PPO} steps=12000 compile=false env=gym env.id=LunarLander-v3 env.workers=2",
    f"{_PPO} steps=12000 compile=false env=hopper +randomize.mass=0.8..1.2 schedule=adaptive_kl",
    "algo=ars env=hopper algo.directions=4 steps=20000 compile=false optim=adamw",
    f"algo=ars {_LAGS} algo.directions=8 algo.momentum=0.5 steps=15000 compile=false optim=lamb",
    f"{_PPO} steps=8000 compile=false env=pendulum policy=gru",
    f"{_PPO} steps=100000 compile=true env=cartpole checkpoint.every_seconds=0.05",
    "algo=ars env=pendulum algo.directions=8 steps=6e5 compile=true checkpoint.every_seconds=0.05",
]


def start(case: str, folder: Path) -> subprocess.Popen[bytes]:
    arguments = ["train", *_COMMON.split(), *case.split(), f"hydra.run.dir={folder}"]
    return subprocess.Popen([sys.executable, "-m", "rlrun", *arguments], stdout=subprocess.DEVNULL)


def outcome(run: Run) -> Any:
    """All that must be the same: both policies, every metric but the clocks, and the score."""
    policies = [load_checkpoint(run, which).checkpoint["policy"] for which in ("last", "best")]
    tensors = [(policy["weights"] | policy["normalizer"]).values() for policy in policies]
    metrics = [
        {
            tag: value
            for tag, value in row.items()
            if tag != "seconds" and not tag.startswith("time/")
        }
        for row in run.metrics
    ]
    exact = [[tensor.flatten().view(torch.uint8).tolist() for tensor in group] for group in tensors]
    return exact, metrics, run.summary["return_mean"]


def logged_step(run: Run) -> int:
    return max((row["step"] for row in run.metrics), default=0)


def survives(case: str, kills: int, chance: random.Random, scratch: Path) -> bool:
    """One run takes all the kills, each a random moment after it has passed a random step."""
    twin, victim = Run(scratch / "twin"), Run(scratch / "victim")
    if start(case, twin.path).wait():
        return False
    marker, landed = victim.path / "meta.json", []
    # Steps and not times, so that on a machine of uneven speed the run cannot finish first.
    for step in sorted(chance.uniform(-0.1, 0.6) * twin.summary["steps"] for _ in range(kills)):
        before = marker.stat().st_mtime_ns if marker.exists() else None
        process = start(case, victim.path)
        while process.poll() is None:
            has_begun = marker.exists() and marker.stat().st_mtime_ns != before
            if has_begun and logged_step(victim) >= step:
                break
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.05))
        process.kill()
        if process.wait() >= 0:
            print(f"The run ended by itself before a kill, with status {process.returncode}.")
            return False
        landed.append(logged_step(victim))
    resume = [sys.executable, "-m", "rlrun", "resume", str(victim)]
    subprocess.run(resume, check=True, stdout=subprocess.DEVNULL)
    is_same = bool(outcome(victim) == outcome(twin))
    print(f"{'same' if is_same else 'DIFFERENT'} after kills at steps {landed}: {case}", flush=True)
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="in all, shared among the cases")
    parser.add_argument("--cases", type=int, default=len(CASES), help="use only the first few")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, cases, results = random.Random(arguments.seed), CASES[: arguments.cases], []
    for index, case in enumerate(cases):
        with tempfile.TemporaryDirectory() as scratch:
            kills = len(range(index, arguments.kills, len(cases)))
            results.append(survives(case, kills, chance, Path(scratch)))
    sys.exit(0 if all(results) else "A resumed run was not the same as its twin.")


if __name__ == "__main__":
    main()
