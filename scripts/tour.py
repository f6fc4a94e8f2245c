"""Uses every command and every dependency of the installed rlrun once, and briefly."""

import json
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from rlrun.cli.main import app

_BRIEF = "recipe=none device=cpu threads=1 eval.episodes=2"
_PPO = f"{_BRIEF} steps=512 algo.num_envs=8 algo.rollout_steps=16"
_EAGER = f"{_PPO} compile=false"

# `compile=true` fails where it cannot compile, and `export` checks its file against the policy.
COMMANDS = (
    f"train {_PPO} compile=true env=cartpole latency.obs.lag=20..60ms hydra.run.dir=ppo",
    "resume ppo steps=1024",
    "eval ppo --video episode.mp4",
    "export ppo",
    "margin ppo --episodes 2 --max-lag 1",
    f"train {_BRIEF} compile=true algo=ars algo.directions=4 steps=2000 hydra.run.dir=ars",
    f"train {_EAGER} env=hopper policy=gru +randomize.mass=0.8..1.2 hydra.run.dir=gru",
    "export gru",
    f"train {_EAGER} env=quadruped env.physics=warp episode_cap=5 hydra.run.dir=warp",
    f"train {_EAGER} env=lunar_lander env.workers=1 hydra.run.dir=box2d",
    "eval box2d --video episode.gif",
    f"train {_EAGER} -m seed=0,1 hydra/launcher=submitit_local hydra.sweep.dir=sweep",
    "report sweep",
    f"tune {_EAGER} optim.lr=interval(1e-4,1e-2) --trials 2 --finalists 1 --seeds 1",
    "check env=gym env.id=Ant-v5",
    "list",
)


def main() -> None:
    helps = ["--help", *(f"{command.name} --help" for command in app.registered_commands)]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder, "work")
        work.mkdir()
        os.environ["RLRUN_CACHE_DIR"] = str(Path(folder, "compile-cache"))
        failed = [line for line in (*helps, *COMMANDS) if not _succeeds(line, work)]
        if failed:
            sys.exit(f"{len(failed)} of rlrun's commands failed.")
        for run in ("ppo", "ars"):
            if json.loads((work / run / "summary.json").read_text())["engine"] != "compiled":
                sys.exit(f"The {run} run was not compiled.")
    # Starting a cluster is left to the tests, which give it a network of its own.
    subprocess.run(
        [sys.executable, "-c", "import hydra_plugins.hydra_ray_launcher._core"], check=True
    )
    print(f"{len(helps) + len(COMMANDS)} commands ran on torch {metadata.version('torch')}.")


def _succeeds(line: str, work: Path) -> bool:
    command = [sys.executable, "-m", "rlrun", *line.split()]
    result = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if result.returncode:
        print(f"FAILED: rlrun {line}\n{result.stdout}{result.stderr}", flush=True)
    return not result.returncode


if __name__ == "__main__":
    main()
