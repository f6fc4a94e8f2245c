"""The checks around the tests: declared versions, interpreters, and extras that are missing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import SUPPORT
from scripts.interpreters import find_python
from scripts.version_range import lowest_pins, python_ends


def test_the_lowest_set_pins_each_declared_bound():
    declared = ["torch>=2.11,<2.17", "imageio[ffmpeg]>=2.35.1", "gym>=1.3", "gym[box2d]"]
    assert lowest_pins(declared) == ["torch==2.11", "imageio==2.35.1", "gym==1.3"]
    with pytest.raises(ValueError, match="no lower bound for rich"):
        lowest_pins([*declared, "rich<20"])
    assert python_ends(">=3.9,<3.14") == ["3.9", "3.13"]


def test_a_python_is_found_behind_a_shim_that_fails(tmp_path, monkeypatch):
    programs = {
        "bin/python3.77": "exit 127",
        "bin/pyenv": f"echo {tmp_path}",
        "versions/3.77.1/bin/python": "echo Python 3.77.1",
    }
    for name, script in programs.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert find_python("3.77", ["uv"]) == tmp_path / "versions/3.77.1/bin/python"
    assert find_python("3.7", ["uv"]) is None


FILES = {
    "conftest.py": """
import missing_extras
missing_extras.EXTRA_OF_MODULE["absent"] = "some"
def pytest_configure(config):
    config.pluginmanager.register(missing_extras.MissingExtras())
""",
    "test_import.py": "import absent.part",
    "test_use.py": """
import importlib.util
from rlrun.core.imports import require
def test_requires():
    try: require("some", "absent")
    except Exception: pass
    assert False
def test_is_told(): assert not "This needs absent, which comes with"
def test_does_without(): assert not importlib.util.find_spec("absent")
def test_is_wrong(): assert importlib.util.find_spec("absent")
""",
}


def test_only_the_want_of_an_extra_turns_a_failure_into_a_skip():
    for name, text in FILES.items():
        Path(name).write_text(text)
    options = {"PYTHONPATH": str(SUPPORT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=line"],
        env=os.environ | options,
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed, 3 skipped" in result.stdout
