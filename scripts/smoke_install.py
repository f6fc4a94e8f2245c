"""Installs rlrun as a wheel and from a git URL, and trains with each from another folder."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

TRAIN = "train env=cartpole steps=2048 algo.num_envs=32 eval.episodes=2 hydra.run.dir=run"


def check_install(source: str, scratch: Path) -> None:
    """The new environment borrows the dependencies of this one, but not its editable rlrun."""
    home, work = scratch / "venv", scratch / "elsewhere"
    venv.create(home)
    work.mkdir()
    site = Path(sysconfig.get_path("purelib", vars={"base": home}))
    pip = [sys.executable, "-m", "pip", "--python", str(home / "bin/python")]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source], check=True)
    added = sorted(path.name for path in site.iterdir() if path.suffix != ".dist-info")
    if added != ["rlrun"]:
        sys.exit(f"{source} adds more than rlrun to site-packages: {added}")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for command in (TRAIN, "list", "report run", "check env=quadruped"):
        subprocess.run(
            [home / "bin/rlrun", *command.split()], cwd=work, check=True, stdout=subprocess.DEVNULL
        )
    print(f"{source}: {json.loads((work / 'run/summary.json').read_text())['status']}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        build = [sys.executable, "-m", "build", "--outdir", folder]
        subprocess.run(build, check=True, capture_output=True)
        (wheel,) = Path(folder).glob("*.whl")
        for number, source in enumerate([str(wheel), f"git+{Path.cwd().as_uri()}"]):
            check_install(source, Path(folder, str(number)))


if __name__ == "__main__":
    main()
