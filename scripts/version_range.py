"""Tries both ends of what pyproject.toml allows, on the oldest and the newest Python."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from scripts.interpreters import find_python

ENDS = ("lowest", "newest")
UV = [sys.executable, "-m", "uv"]
PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())

# mjlab and the loggers have environments of their own, and `dev` is no concern of a user's.
_OTHER_EXTRAS = ("mjlab", "wandb", "mlflow", "dev")


def lowest_pins(requirements: Iterable[str]) -> list[str]:
    """Exact pins, since a resolver would pass over a bound that cannot be installed."""
    parsed = [Requirement(text) for text in requirements]
    bounds = [
        (each.name, bound.version)
        for each in parsed
        for bound in each.specifier
        if bound.operator == ">="
    ]
    if unbounded := {each.name for each in parsed} - {name for name, _ in bounds}:
        raise ValueError(f"pyproject.toml gives no lower bound for {', '.join(sorted(unbounded))}.")
    return [f"{name}=={version}" for name, version in bounds]


def python_ends(requires_python: str) -> list[str]:
    """The oldest and the newest minor version that a range allows."""
    allowed = list(SpecifierSet(requires_python).filter(f"3.{minor}" for minor in range(100)))
    return [allowed[0], allowed[-1]]


def install(end: str, python: Path, home: Path, scratch: Path) -> bool:
    project = PYPROJECT["project"]
    extras = [name for name in project["optional-dependencies"] if name not in _OTHER_EXTRAS]
    options: list[str | Path] = ["--python", home, "--editable", f".[{','.join(extras)}]"]
    if end == "lowest":
        optional = [each for name in extras for each in project["optional-dependencies"][name]]
        for option, requirements in (
            ("constraints", project["dependencies"] + optional),
            ("build-constraints", PYPROJECT["build-system"]["requires"]),
        ):
            (scratch / option).write_text("\n".join(lowest_pins(requirements)))
            options += [f"--{option}", scratch / option]
    # The environments share one download of torch, of several GB, which goes when they do.
    cache = ["--cache-dir", os.environ.get("UV_CACHE_DIR", scratch / "cache"), "--quiet"]
    return _succeeds(*UV, "venv", *cache, "--clear", "--python", python, home) and _succeeds(
        *UV, "pip", "install", *cache, *options
    )


def works(end: str, pythons: dict[str, Path], keep: bool) -> list[bool]:
    """Whether this end installs and runs, for each Python."""
    outcomes = []
    with tempfile.TemporaryDirectory(prefix=".venv-scratch-", dir=".") as folder:
        for version, python in pythons.items():
            home, started = Path(f".venv-{end}-{version}"), time.monotonic()
            print(f"The {end} versions on Python {version}:", flush=True)
            try:
                outcomes.append(
                    install(end, python, home, Path(folder))
                    and _succeeds(home / "bin/python", "-m", "scripts.tour")
                )
            finally:
                if not keep:
                    shutil.rmtree(home, ignore_errors=True)
            print(f"That took {time.monotonic() - started:.0f} s.", flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--end", choices=ENDS, help="only this one")
    parser.add_argument("--python", help="only this version, such as 3.12")
    parser.add_argument("--keep", action="store_true", help="leave each .venv-END-PYTHON in place")
    given = parser.parse_args()
    wanted = (
        [given.python] if given.python else python_ends(PYPROJECT["project"]["requires-python"])
    )
    pythons = {}
    for version in wanted:
        if python := find_python(version, UV):
            pythons[version] = python
        else:
            print(f"NOT TRIED: Python {version} is not on PATH, nor installed by pyenv or uv.")
    if not pythons:
        sys.exit(f"Install one, as with `uv python install {wanted[0]}`, or give --python.")
    ends = [given.end] if given.end else ENDS
    outcomes = [outcome for end in ends for outcome in works(end, pythons, given.keep)]
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command).returncode == 0


if __name__ == "__main__":
    main()
