"""Each part of rlrun imports only from the layers below its own."""

import ast

from harness import ROOT

LAYERS = [
    "__init__ __main__",
    "cli api",
    "report",
    "tune export margin checkup",
    "launch trained",
    "training",
    "video",
    "evaluation algos runs",
    "rollout world",
    "policy latency optim",
    "sim",
    "engine config terminal",
    "frames commands noise",
    "figures imports reporter signals spaces team tensors",
    "errors formats machine seeds",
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
