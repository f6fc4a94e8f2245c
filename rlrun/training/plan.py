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
from rlrun.config.latency import LatencyConfig
from rlrun.config.parse import changed
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.engine import compiler_identity
from rlrun.errors import UsageError
from rlrun.evaluation import check_policy_fits
from rlrun.latency.history import longest_lag, needed_history
from rlrun.machine import usable_cores, usable_memory
from rlrun.policy import Policy
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.sim.contract import Spec
from rlrun.sim.headless import choose_offscreen_renderer
from rlrun.sim.simulator import Simulator, open_simulator
from rlrun.team import Team
from rlrun.world import check_world, episode_limit

_EVALUATIONS = 10
_LOGGED_ITERATIONS = 1000

# What compiling saves, in seconds, as measured on two cores of a server CPU.
_SAVED_PER_CALL = 4e-4
_LATENCY_FACTOR = 1.5
_SAVED_PER_ACTIVATION = 1e-9

# Multiplications in a step that are worth a thread of their own, and that are worth a GPU.
_WORK_PER_THREAD = 1_500_000
_WORK_FOR_GPU = {"on_device": 10_000_000, "on_host": 100_000_000}
_ENVS_PER_THREAD = 1024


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
    simulator = open_simulator(config.env)
    spec = simulator.spec
    check_world(config, spec)
    initial = None
    if config.init_from and not is_started:
        initial = load_checkpoint(config.init_from, note=note)[1]["policy"]
    config = _settle(config, _defaults(config, spec, initial))
    policy = Policy(config.policy, spec.observations, spec.actions)
    if initial:
        _check_can_start_from(config, initial, spec)
    algorithm = ALGORITHMS[config.algo.name]
    workload = algorithm.workload(config, policy, episode_limit(config, spec), resources.team.size)
    config = _settle(config, {"device": _faster_device(config, policy, workload, resources)})
    device = resources.device(config.device)
    if fits_here:
        # A delay line is copied twice in a step.
        delayed = (
            3 * longest_lag(config.latency, spec) * (policy.frames.nbytes + 4 * policy.head.width)
        )
        _check_memory(config, workload.bytes + workload.envs * delayed, device)
    if simulator.impurity:
        config = _without_compiling(config, simulator.impurity, note)
    config = _settle(config, {"compile": _should_compile(config, policy, workload, device, note)})
    threads = _useful_threads(config, policy, workload, resources.cores, device)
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
    is_large |= isinstance(config.env, TaskConfig) and workload.envs >= 4 * _ENVS_PER_THREAD
    gains = is_large or isinstance(config.env, MjlabConfig)
    return "cuda" if gains and has_device("cuda", resources) else "cpu"


def _useful_threads(
    config: Config, policy: Policy, workload: Workload, cores: int, device: torch.device
) -> int:
    if device.type == "cuda":
        return 1
    work = workload.rows_per_call * policy.multiplications
    if not (config.compile and isinstance(config.env, TaskConfig)):
        # Eager operators gain little, and idle threads spin on the cores that a simulator needs.
        return cores if work >= 20 * _WORK_PER_THREAD else 1
    return max(1, min(cores, max(work // _WORK_PER_THREAD, workload.envs // _ENVS_PER_THREAD)))


def _without_compiling(config: Config, impurity: str, note: Callable[[str], None]) -> Config:
    problem = f"The task cannot be compiled: {impurity}."
    if config.compile is True:
        raise UsageError(f"{problem} compile=false trains without compiling.")
    note(f"{problem} It trains eagerly, and may not repeat or resume exactly.")
    return _settle(config, {"compile": False})


def _should_compile(
    config: Config,
    policy: Policy,
    workload: Workload,
    device: torch.device,
    note: Callable[[str], None],
) -> bool:
    if device.type == "cuda":
        return True  # capturing a graph takes a moment
    has_latency = config.latency != LatencyConfig()
    saved = workload.calls * _SAVED_PER_CALL * (_LATENCY_FACTOR if has_latency else 1)
    saved += (
        workload.network_rows * policy.activations * _SAVED_PER_ACTIVATION * (not policy.encoders)
    )
    is_wanted = saved > workload.compile_seconds if config.compile == AUTO else config.compile
    if is_wanted and compiler_identity() is None:
        missing = "No C++ compiler was found (install g++, or name one in CXX)"
        if config.compile is True:
            raise UsageError(f"compile=true cannot be met. {missing}. compile=false needs none.")
        note(f"{missing}, so this run trains eagerly, which is slower.")
        return False
    return bool(is_wanted)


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
