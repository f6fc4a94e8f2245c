"""Stops a run at a chosen iteration, as a signal or a kill would."""

import signal
import tempfile
from pathlib import Path

import pytest

from harness import tiny_config
from rlrun.core.display import Display
from rlrun.errors import Stopped
from rlrun.runs.folder import Run
from rlrun.training.resources import Resources
from rlrun.training.trainer import train


class AtIteration(Display):
    def __init__(self, number, action):
        self.left, self.action = number, action

    def status(self, status):
        self.left -= 1
        if self.left == 0:
            self.action()


def train_with_a_stop(overrides, after, folder=None):
    folder = Path(folder or tempfile.mkdtemp(dir="."))
    display = AtIteration(after, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Stopped):
        train(tiny_config(overrides), folder, Resources(cores=1), display)
    assert Run(folder).summary["status"] == "interrupted"
    return Run(folder)
