"""Helpers for driving rlrun as its users, and its own loop, do."""

import contextlib
import dataclasses
import functools
import io
import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from rlrun.cli.main import dispatch
from rlrun.config.compose import compose
from rlrun.config.parse import changed
from rlrun.core.noise import Noise
from rlrun.rollout.conditions import build_env
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.runs.folder import Run
from rlrun.sim.contract import Batch
from rlrun.sim.simulator import open_simulator
from rlrun.training.assembly import build_algorithm
from rlrun.training.plan import make_plan
from rlrun.training.resources import Resources

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
CPU = torch.device("cpu")

_COMMON = "recipe=none device=cpu compile=false threads=1 eval.episodes=4 eval.every=0"
TINY = {
    "ppo": f"{_COMMON} steps=320 algo.num_envs=4 algo.rollout_steps=16 algo.epochs=2 "
    "algo.minibatches=2",
    "ars": f"{_COMMON} steps=600 algo.directions=4",
}


def task(name):
    return f"env=task env.target=toy_tasks:{name}"


def gym(name, workers=0):
    return f"env=gym env.id=toy_envs:{name}-v0 env.workers={workers}"


def everyday(name, workers=0, **kwargs):
    """An env of `everyday_envs`, or with `workers=None` a task."""
    given = "".join(f" +env.kwargs.{key}={value}" for key, value in kwargs.items())
    if workers is None:
        return f"env=task env.target=everyday_envs:{name}{given}"
    return f"env=gym env.id=everyday_envs:{name}-v0 env.workers={workers}{given}"


def logged(run, tag):
    return [row[tag] for row in run.metrics if tag in row]


def tiny_overrides(overrides=""):
    """Later overrides win. An algorithm that is neither PPO nor ARS has its own sizes."""
    is_ppo = "algo.target=" not in overrides or re.search("PPO|UsesTheBatch|Anneals", overrides)
    base = TINY["ars"] if "algo=ars" in overrides else TINY["ppo"] if is_ppo else _COMMON
    return f"{base} {overrides}"


@functools.cache
def tiny_config(overrides=""):
    return compose(shlex.split(tiny_overrides(overrides)))


@contextlib.contextmanager
def algorithm_of(overrides, device="cpu"):
    """An algorithm at its first step, as the loop would have it."""
    resources = Resources(cores=1)
    plan = make_plan(tiny_config(overrides), resources, print)
    plan = dataclasses.replace(plan, config=plan.config.model_copy(update={"device": device}))
    with contextlib.ExitStack() as stack, torch.no_grad():
        algorithm = build_algorithm(plan, resources, stack)
        algorithm.restart_episodes(0)
        algorithm.catch_up(0, 10_000)
        yield algorithm


def watching_each_step(algorithm, look):
    """Have `look(step)` called before each step's first run, when its tensors hold real values."""

    def watch(step, run):
        def first_run(times):
            step.run = run
            look(step)
            run(times)

        step.run = first_run

    for step in algorithm.engine_steps:
        watch(step, step.run)


class Driver:
    """Steps a configured environment by hand."""

    def __init__(self, overrides, size, seed=0, changes=None, device=CPU, **batch):
        device = torch.device(device)
        config = changed(tiny_config(overrides), changes or {})
        self.env = build_env(
            open_simulator(config.env), Batch(size, device, **batch), [config.conditions]
        )
        self.noise, self.seed, self.steps = Noise(size, 1, device), seed, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.env.close()

    def reset(self):
        return _cloned(self.env.reset(self.noise.draw(self.seed, "reset")))

    def step(self, action=0.0):
        self.steps += 1
        noise = self.noise.draw(self.seed, self.steps)
        width = sum(leaf.size for leaf in self.env.spec.actions.leaves)
        action = torch.as_tensor(action, dtype=torch.float32, device=noise.device)
        step = self.env.step(action.expand(self.env.batch.size, width), noise)
        return type(step)(*map(_cloned, step))


def _cloned(value):
    return {k: v.clone() for k, v in value.items()} if isinstance(value, dict) else value.clone()


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def cli(line):
    """Run a command line in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        dispatch(shlex.split(line))
    return Result(ending.value.code or 0, out.getvalue(), err.getvalue())


def start(line, **options):
    """Start a command line as a process of its own."""
    action = [sys.executable, "-m", "rlrun", *shlex.split(line)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(action, **pipes, **options)


def finish(process, seconds=240):
    try:
        out, err = process.communicate(timeout=seconds)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def shell(line, **options):
    return finish(start(line, **options))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def weights_of(run, which="last"):
    policy = load_checkpoint(run, which).checkpoint["policy"]
    return policy["weights"] | policy["normalizer"]


def metrics_without_clocks(run):
    return [
        {tag: value for tag, value in row.items() if tag != "seconds" and "time/" not in tag}
        for row in Run(Path(run)).metrics
    ]


def assert_same_run(first, second):
    for which in ("last", "best"):
        torch.testing.assert_close(
            weights_of(first, which), weights_of(second, which), rtol=0, atol=0
        )
    assert metrics_without_clocks(first) == metrics_without_clocks(second)
    assert Run(Path(first)).summary["return_mean"] == Run(Path(second)).summary["return_mean"]


def folder_contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
