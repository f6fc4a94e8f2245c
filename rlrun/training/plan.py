"""Settles every `auto` in a config, and refuses what cannot run, before anything is written.

The choices rest on the config and the hardware, never on a clock or the compile cache, so the
same command gives the same run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from rlrun.algos.registry import ALGORITHMS
from rlrun.config.env import TaskConfig
from rlrun.config.keys import differing_keys, spell
from rlrun.config.parse import changed
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.errors import UsageError
from rlrun.evaluation import check_policy_fits
from rlrun.latency.history import longest_lag, needed_history
from rlrun.machine import usable_cores
from rlrun.policy import Policy
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.sim.contract import Spec
from rlrun.sim.headless import choose_offscreen_renderer
from rlrun.sim.intake import open_for_training
from rlrun.sim.simulator import Simulator
from rlrun.sim.unsaved import explain_unsaved, stored_normalizers
from rlrun.team import Team
from rlrun.training.devices import check_memory, choose_precision, gains_from_gpu
from rlrun.training.engines import choose_engine
from rlrun.world import check_world

_EVALUATIONS = 10
_LOGGED_ITERATIONS = 1000


@dataclass(frozen=True)
class Resources:
    """The part of the machine that one run may use."""

    cores: int
    gpu: int = 0  # which one `auto` and `cuda` mean
    team: Team = Team()  # noqa: RUF009

    @classmethod
    def of_process(cls) -> "Resources":
        team = Team.from_environment()
        return cls(max(1, usable_cores() // team.local_size), team.local_rank, team)

    def device(self, name: str) -> torch.device:
        return torch.device("cuda", self.gpu) if name == "cuda" else torch.device(name)


@dataclass(frozen=True)
class Plan:
    config: Config  # with no `auto` left that affects the result
    simulator: Simulator
    initial_policy: dict[str, Any] | None = None


def make_plan(
    config: Config,
    resources: Resources,
    note: Callable[[str], None],
    is_started: bool = False,
    fits_here: bool = True,
) -> Plan:
    """If the run `is_started`, a checkpoint will supply the policy, and `init_from` is not read.

    `fits_here` is false for a job that will run on another machine.
    """
    check_device(config.device, resources)
    if config.eval.video:
        choose_offscreen_renderer()
    config, simulator = open_for_training(config, is_started, note)
    spec = simulator.spec
    check_world(config, spec)
    initial = None
    if config.init_from and not is_started:
        _, stored = load_checkpoint(config.init_from, note=note)
        initial = stored["policy"]
        if unsaved := stored_normalizers(stored["config"]):
            note(f"init_from={config.init_from}: {explain_unsaved(unsaved)}")
    config = _settle(config, _defaults(config, spec, initial))
    policy = Policy(config.policy, spec.observations, spec.actions)
    if initial:
        _check_can_start_from(config, initial, spec)
    algorithm = ALGORITHMS[config.algo.name]
    workload = algorithm.workload(config, policy, resources.team.size)
    gains = config.device == AUTO and gains_from_gpu(config, policy, workload)
    takes_gpu = gains and all_have_device("cuda", resources)
    config = _settle(config, {"device": "cuda" if takes_gpu else "cpu"})
    device = resources.device(config.device)
    if fits_here:
        # A delay line is copied twice in a step.
        delayed = (
            3 * longest_lag(config.latency, spec) * (policy.frames.nbytes + 4 * policy.head.width)
        )
        check_memory(config, workload.bytes + workload.envs * delayed, device)
    config = changed(config, choose_engine(config, simulator, policy, workload, note))
    config = changed(config, {"precision": choose_precision(config, device, note)})
    useful = algorithm.useful_threads(config, policy, workload) if device.type == "cpu" else 1
    threads = max(1, min(useful, resources.cores))
    return Plan(_settle(config, {"threads": threads}), simulator, initial)


def has_device(name: str, resources: Resources) -> bool:
    if not name.startswith("cuda"):
        return True
    return resources.device(name).index < torch.cuda.device_count()


def all_have_device(name: str, resources: Resources) -> bool:
    """Every rank must call this. Ranks on different types of device would wait for ever."""
    return all(resources.team.gather(has_device(name, resources)))


def check_device(name: str, resources: Resources) -> None:
    if not has_device(name, resources):
        count = torch.cuda.device_count()
        sees = f"only {count}, numbered from 0" if count else "none"
        raise UsageError(f"device={name} needs a CUDA GPU, and torch sees {sees}. Use device=cpu.")


def _settle(config: Config, choices: dict[str, Any]) -> Config:
    """Take each choice whose key is still `auto`."""

    def is_open(key: str) -> bool:
        section, _, name = key.rpartition(".")
        return bool(getattr(getattr(config, section) if section else config, name) == AUTO)

    return changed(config, {key: value for key, value in choices.items() if is_open(key)})


def _defaults(config: Config, spec: Spec, initial: dict[str, Any] | None) -> dict[str, Any]:
    frames, actions = needed_history(config.latency, spec)
    if initial:
        frames, actions = initial["config"]["obs_history"], initial["config"]["action_history"]
    return {
        "policy.obs_history": frames,
        "policy.action_history": actions,
        "eval.episodes": 100 if isinstance(config.env, TaskConfig) else 20,
        "eval.every": config.steps // _EVALUATIONS,
        "log_every": config.steps // _LOGGED_ITERATIONS,
    }


def _check_can_start_from(config: Config, initial: dict[str, Any], spec: Spec) -> None:
    check_policy_fits(Policy.from_stored(initial), spec, f"init_from={config.init_from}")
    ours, theirs = config.policy.model_dump(mode="json"), initial["config"]
    keys = ["name"] if ours["name"] != theirs["name"] else differing_keys(ours, theirs)
    if keys:
        fix = " ".join(f"policy.{key}={spell(theirs[key])}" for key in keys).replace(".name=", "=")
        raise UsageError(f"init_from={config.init_from} has another kind of policy. Add: {fix}")
