"""Settles every `auto` in a config, and refuses what cannot run, before anything is written.

The choices rest on the config and the hardware, never on a clock or the compile cache, so the
same command gives the same run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from rlrun.algos.contract import Workload
from rlrun.algos.registry import ALGORITHMS
from rlrun.config.env import MjlabConfig, TaskConfig
from rlrun.config.keys import differing_keys, spell
from rlrun.config.parse import changed
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.errors import UsageError
from rlrun.evaluation import check_policy_fits
from rlrun.latency.history import longest_lag, needed_history
from rlrun.machine import usable_cores, usable_memory
from rlrun.policy import Policy
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.sim.contract import Spec
from rlrun.sim.headless import choose_offscreen_renderer
from rlrun.sim.intake import open_for_training
from rlrun.sim.simulator import Simulator
from rlrun.sim.unsaved import explain_unsaved, stored_normalizers
from rlrun.team import Team
from rlrun.training.engines import should_compile
from rlrun.world import check_world

_EVALUATIONS = 10
_LOGGED_ITERATIONS = 1000

# A step is worth a GPU with this many multiplications or, if the task runs there too, envs.
_WORK_FOR_GPU = {"on_device": 10_000_000, "on_host": 100_000_000}
_ENVS_FOR_GPU = 4096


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
    config = _settle(config, {"device": _faster_device(config, policy, workload, resources)})
    device = resources.device(config.device)
    if fits_here:
        # A delay line is copied twice in a step.
        delayed = (
            3 * longest_lag(config.latency, spec) * (policy.frames.nbytes + 4 * policy.head.width)
        )
        _check_memory(config, workload.bytes + workload.envs * delayed, device)
    compiles = should_compile(config, simulator, policy, workload, note)
    config = _settle(config, {"compile": compiles})
    useful = algorithm.useful_threads(config, policy, workload) if device.type == "cpu" else 1
    threads = max(1, min(useful, resources.cores))
    return Plan(_settle(config, {"threads": threads}), simulator, initial)


def has_device(name: str, resources: Resources) -> bool:
    if not name.startswith("cuda"):
        return True
    return resources.device(name).index < torch.cuda.device_count()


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


def _faster_device(config: Config, policy: Policy, workload: Workload, resources: Resources) -> str:
    """A GPU loses to the CPU on small steps, whose cost is the launch and not the work."""
    place = "on_device" if isinstance(config.env, TaskConfig) else "on_host"
    is_large = workload.rows_per_call * policy.multiplications >= _WORK_FOR_GPU[place]
    is_large |= isinstance(config.env, TaskConfig) and workload.envs >= _ENVS_FOR_GPU
    gains = is_large or isinstance(config.env, MjlabConfig)
    return "cuda" if gains and has_device("cuda", resources) else "cpu"


def _check_memory(config: Config, needed: float, device: torch.device) -> None:
    is_gpu = device.type == "cuda"
    there_is = torch.cuda.get_device_properties(device).total_memory if is_gpu else usable_memory()
    if needed > there_is:
        sizes = {"ppo": "algo.num_envs or algo.rollout_steps", "ars": "algo.directions"}
        raise UsageError(
            f"This config needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{'the GPU' if is_gpu else 'this machine'} has {there_is / 1e9:,.1f} GB. "
            f"Lower {sizes[config.algo.name]}, or the size of the policy."
        )
