"""A pytest plugin: a test, or a file of tests, that fails for want of an extra is skipped."""

import importlib.util
import re
import sys
import traceback

import pytest

from rlrun.core.imports import require

# Without mjlab, which even a full environment lacks, so that there no failure is excused.
EXTRA_OF_MODULE = {
    "Box2D": "box2d",
    "mujoco": "mujoco",
    "mujoco_warp": "warp",
    "imageio": "video",
    "imageio_ffmpeg": "video",
    "pygame": "video",
    "onnx": "export",
    "onnxruntime": "export",
    "onnxscript": "export",
    "jinja2": "plot",
    "matplotlib": "plot",
    "scipy": "plot",
    "optuna": "tune",
    "ray": "ray",
    "submitit": "slurm",
    "hydra_plugins": "ray or slurm",
}


class MissingExtras:
    def __init__(self):
        self._missing = {name for name in EXTRA_OF_MODULE if not importlib.util.find_spec(name)}
        self._wanted = set()
        sys.meta_path.append(self)

    def find_spec(self, name, path, target=None):
        """As the last finder, it hears of each module that rlrun requires in vain."""
        callers = (obs.f_code for obs, _ in traceback.walk_stack(sys._getframe()))
        if name in self._missing and require.__code__ in callers:
            self._wanted.add(name)

    def pytest_unconfigure(self):
        sys.meta_path.remove(self)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        self._wanted.clear()
        return self._excused((yield), collector.path)

    def pytest_runtest_logstart(self):
        self._wanted.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        return self._excused((yield), item.path)

    def _excused(self, report, path):
        if report.failed:
            # A plain import, and what another process lacked, show in the message.
            named = re.findall(r"(?:This needs|No module named) '?(\w+)", report.longreprtext)
            if wanted := self._wanted | self._missing.intersection(named):
                extras = ", ".join(sorted({EXTRA_OF_MODULE[name] for name in wanted}))
                report.outcome, report.longrepr = "skipped", (str(path), 0, f"needs {extras}")
        return report
