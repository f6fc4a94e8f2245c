"""Checks that the plain commands reach their scores: `make acceptance`, for seeds 0 to 4."""

import argparse
import contextlib
import io
import re
import sys
import tempfile
from typing import NamedTuple

import rlrun
from rlrun.tools.trained import open_trained

EPISODES = 100


class Case(NamedTuple):
    overrides: str
    goal: float
    # Overrides for `rlrun eval`, under each of which the policy must reach the goal as well.
    also: tuple[str, ...] = ()
    takes_minutes: bool = False


_EVERY_LAG = tuple(f"latency.obs.lag={lag}" for lag in range(5))

CASES = [
    *(
        case
        for algo in ("algo=ppo", "algo=ars")
        for case in (
            Case(algo, 485),
            Case(f"{algo} optim=lamb", 485),
            Case(f"{algo} latency.obs.lag=2", 485),
            Case(f"{algo} latency.obs.lag=6", 470),
            Case(f"{algo} latency.obs.lag=0..4", 470, _EVERY_LAG),
            Case(f"{algo} env=cartpole", 475, ("env=gym env.id=CartPole-v1",)),
        )
    ),
    Case("algo=ppo env=pendulum", -175, ("env=gym env.id=Pendulum-v1",)),
    Case("algo=ppo env=cartpole compile=true", 475),
    Case("algo=ars compile=true", 485),
    Case("env=gym env.id=CartPole-v1", 475, takes_minutes=True),
    Case("env=gym env.id=InvertedPendulum-v5", 950, takes_minutes=True),
    Case("env=gym env.id=LunarLander-v3", 200, takes_minutes=True),
]


def play(case: Case, seed: int) -> tuple[list[float], float]:
    """The mean returns on fresh episodes, as trained and under each of `also`, and the seconds."""
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            run = rlrun.train(f"{case.overrides} seed={seed} hydra.run.dir={folder}")
        means = []
        for overrides in ("", *case.also):
            with open_trained(
                run, "best", [*overrides.split(), f"eval.episodes={EPISODES}"], print
            ) as trained:
                means.append(trained.score().mean)
        return means, run.summary["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--only", default="", help="a pattern that a case's overrides must match")
    arguments = parser.parse_args()
    misses = 0
    for case in CASES:
        for seed in arguments.seeds if re.search(arguments.only, case.overrides) else ():
            means, seconds = play(case, seed)
            is_miss = min(means) < case.goal
            misses += is_miss
            shown = ", ".join(f"{mean:.1f}" for mean in means)
            label = f"{'MISS' if is_miss else 'ok  '} {case.overrides} seed={seed}"
            print(f"{label}: {shown} (goal {case.goal:g}) in {seconds:.0f} s", flush=True)
    sys.exit(f"{misses} missed" if misses else 0)


if __name__ == "__main__":
    main()
