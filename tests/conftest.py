import itertools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import rlrun
from harness import SUPPORT, tiny_overrides
from missing_extras import MissingExtras

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_configure(config):
    config.pluginmanager.register(MissingExtras())
    # So that the processes that tests start can import the test environments too.
    os.environ["PYTHONPATH"] = str(SUPPORT)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """One cache for all of pytest's workers, and never the user's own."""
    root = tmp_path_factory.getbasetemp()
    shared = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ.setdefault("RLRUN_CACHE_DIR", str(shared / "compile-cache"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(tmp_path):
    """Trains a tiny run in a new folder, or in `folder`. Later overrides win."""
    numbers = itertools.count()

    def run(overrides="", folder=None):
        folder = Path(folder or tmp_path / f"run{next(numbers)}")
        return rlrun.train(f"""{tiny_overrides(overrides)} "hydra.run.dir='{folder}'" """)

    return run
