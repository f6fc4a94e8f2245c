"""Decides how a run's steps are to run, and what to try next when that fails."""

from collections.abc import Callable
from typing import Any

from rlrun.algos.contract import Algorithm, Workload
from rlrun.config.env import TaskConfig
from rlrun.config.latency import LatencyConfig
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.engine import (
    BACKENDS,
    CompileError,
    FastSteps,
    NotRecordable,
    NotRepeatable,
    compile_steps,
    compiler_identity,
)
from rlrun.errors import RunError, UsageError
from rlrun.policy import Policy
from rlrun.reporter import Reporter
from rlrun.sim.simulator import Simulator
from rlrun.training.devices import gpu_seconds

EAGER = {"compile": False, "backend": AUTO}

# What compiling saves and costs, in seconds, as measured on two cores of a server CPU.
_SAVED_PER_OPERATOR = 4.5e-6
_SAVED_PER_ACTIVATION = 1e-9
_COST_PER_OPERATOR = 0.012
_LATENCY_OPERATORS = _TASK_OPERATORS = 100
# On an H100, fusing took about half a minute, and at least halved the time of plain graphs.
_GPU_SECONDS_WORTH_FUSING = 70

_TRAINS_EAGERLY = "This run trains eagerly, which is slower."
_WITHOUT_COMPILING = "compile=false trains without compiling."


def choose_engine(
    config: Config,
    simulator: Simulator,
    policy: Policy,
    workload: Workload,
    note: Callable[[str], None],
) -> dict[str, Any]:
    """The values of `compile` and `backend` to begin with."""
    insists, backends = config.compile is True, _backends(config)
    if error := simulator.why_not_recordable():
        doubt = ", and may not repeat or resume exactly" * isinstance(error, NotRepeatable)
        problem = f"The task cannot be compiled{doubt}: {error}."
        if insists and not isinstance(error, NotRepeatable):
            raise UsageError(f"{problem} {_WITHOUT_COMPILING}")
        note(f"{problem} {_TRAINS_EAGERLY}")
        return EAGER
    if config.compile is False:
        return EAGER
    if config.backend in backends:
        backend = config.backend
    elif insists:
        backend = backends[0]
    elif config.device != "cpu":
        backend = "fused" if gpu_seconds(workload) > _GPU_SECONDS_WORTH_FUSING else "graph"
    elif _pays(config, policy, workload, _TASK_OPERATORS * isinstance(config.env, TaskConfig)):
        backend = "native"
    else:
        return EAGER
    if config.device == "cpu" and compiler_identity() is None:
        problem = "No C++ compiler was found (install g++, or name one in CXX)."
        if insists:
            raise UsageError(f"{problem} {_WITHOUT_COMPILING}")
        note(f"{problem} {_TRAINS_EAGERLY}")
        return EAGER
    return {"compile": True, "backend": backend}


def start_engine(algorithm: Algorithm, config: Config, cores: int, reporter: Reporter) -> FastSteps:
    assert config.precision != "auto"
    for step in algorithm.engine_steps:
        step.precision = config.precision
    if config.backend == "auto":
        return FastSteps()
    threads = algorithm.operator_threads()
    return compile_steps(algorithm.engine_steps, threads, cores, reporter.busy, config.backend)


def next_engine(
    config: Config,
    failure: CompileError | NotRecordable,
    insists: bool,
    note: Callable[[str], None],
) -> dict[str, Any]:
    """The next way down from one that failed. Only a step that has no record can be refused."""
    backends = _backends(config)
    lower = backends[backends.index(config.backend) + 1 :]
    if lower and isinstance(failure, CompileError):
        note(f"backend={config.backend} failed: {failure}. This run takes backend={lower[0]}.")
        return {"backend": lower[0]}
    problem = f"The step cannot be compiled: {failure}."
    if insists and not isinstance(failure, CompileError | NotRepeatable):
        raise RunError(f"{problem} {_WITHOUT_COMPILING}")
    note(f"{problem} {_TRAINS_EAGERLY}")
    return EAGER


def engine_name(config: Config) -> str:
    if not config.compile:
        return "eager"
    return "compiled" if config.device == "cpu" else "cuda_graph"


def _backends(config: Config) -> tuple[Any, ...]:
    return BACKENDS[config.device.partition(":")[0]]


def _pays(config: Config, policy: Policy, workload: Workload, task_operators: int) -> bool:
    env_operators = task_operators + _LATENCY_OPERATORS * (config.latency != LatencyConfig())
    saved = (workload.operators + workload.env_calls * env_operators) * _SAVED_PER_OPERATOR
    if not policy.encoders:  # convolutions run as they did
        saved += workload.network_rows * policy.activations * _SAVED_PER_ACTIVATION
    return saved > workload.compile_seconds + env_operators * _COST_PER_OPERATOR
