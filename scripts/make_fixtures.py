"""Writes the small runs with which the tests prove that a checkpoint format still opens.

Run it when the format changes. The runs of a released format must stay as they are.
"""

import shutil
from pathlib import Path

import rlrun
from rlrun.core.files import write_json
from rlrun.runs.checkpoints import FORMAT

COMMON = "recipe=none device=cpu compile=false threads=1 eval.episodes=4 eval.every=0"
RUNS = {
    "ppo": "env=gym env.id=CartPole-v1 env.workers=0 latency.obs.lag=0..2 policy.hidden=[4] "
    "steps=64 algo.num_envs=2 algo.rollout_steps=16 algo.minibatches=2",
    "ars": "algo=ars optim=lamb latency.action.lag=150ms steps=200 algo.directions=4",
}


def main() -> None:
    folder = Path(f"tests/data/format_{FORMAT}")
    shutil.rmtree(folder, ignore_errors=True)
    for name, overrides in RUNS.items():
        run = rlrun.train(f"{COMMON} {overrides} hydra.run.dir={folder / name}")
        # These name the machine that made the run, and a resume writes its events anew.
        for path in [*run.path.glob("events*"), *run.path.glob(".lock")]:
            path.unlink()
        meta = run.meta
        meta["git_commit"], meta["hardware"]["system"] = None, "Linux"
        write_json(run.path / "meta.json", meta)


if __name__ == "__main__":
    main()
