"""Each part of rlrun imports only from the layers below its own."""

import ast
import re
import subprocess
import sys

import pytest

from harness import ROOT

LAYERS = [
    "__init__ __main__",
    "cli api",
    "tools",
    "launch",
    "training",
    "algos runs",
    "rollout",
    "policy latency optim",
    "sim",
    "engine config terminal variables",
    "core",
    "errors",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "rlrun" and len(name) > 1)


def test_imports_point_downward():
    upward = []
    for file in (ROOT / "rlrun").rglob("*.py"):
        own = file.relative_to(ROOT / "rlrun").parts[0].removesuffix(".py")
        upward += [
            (file.name, part)
            for part in imported_parts(file)
            if part != own and DEPTH[part] <= DEPTH[own]
        ]
    assert upward == []


def sources_that(pattern):
    files = (ROOT / "rlrun").rglob("*.py")
    found = (file for file in files if re.search(pattern, file.read_text()))
    return sorted(file.relative_to(ROOT / "rlrun").as_posix() for file in found)


@pytest.mark.parametrize("name", ["ppo", "ars"])
def test_only_its_own_folder_knows_an_algorithm(name):
    knowing = sources_that(rf"(?i)algos\.{name}\b|['\"]{name}['\"]|\b{name}Config\b")
    assert knowing and all(file.startswith(f"algos/{name}/") for file in knowing)


def test_one_module_reaches_into_hydra():
    assert sources_that(r"hydra\._|hydra\.main import") == ["config/hydra_internals.py"]


def test_a_config_is_read_without_torch():
    code = "import sys, rlrun.config.compose as c; c.compose(['algo=ars']); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
