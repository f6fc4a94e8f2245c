"""Decides how a run's steps are to run, and what to try next when that fails."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rlrun.algos.base import Algorithm
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.core.display import Display
from rlrun.engine import (
    BACKENDS,
    CompileError,
    FastSteps,
    NotRecordable,
    NotRepeatable,
    compile_steps,
    compiler_identity,
)
from rlrun.engine.cpu.threads import compiled_threads, eager_threads, useful_lanes
from rlrun.errors import RunError, UsageError
from rlrun.sim.contract import Simulator
from rlrun.training.assembly import Plan
from rlrun.training.devices import gpu_seconds
from rlrun.training.rehearsal import RepeatedStep, Workload

EAGER = {"compile": False, "backend": AUTO}

# What compiling saves and costs, in seconds, as measured on two cores of a server CPU.
_SAVED_PER_OPERATOR = 4.5e-6
_SAVED_PER_ELEMENT = 3e-10
_COST_OF_ANY_BUILD, _COST_PER_OPERATOR = 6, 0.012
# On an H100, fusing took about half a minute, and at least halved the time of plain graphs.
_GPU_SECONDS_WORTH_FUSING = 70

_TRAINS_EAGERLY = "This run trains eagerly, which is slower."
_NO_COMPILER = "No C++ compiler was found (install g++, or name one in CXX)."
_WITHOUT_COMPILING = "compile=false trains without compiling."


class Threads(NamedTuple):
    useful: int
    has_lanes: bool = False  # if the native backend runs
    beside_lanes: int = 1  # within the operators of the other steps


def check_can_compile(config: Config, simulator: Simulator) -> None:
    """Refuse a `compile=true` that could only ever train eagerly."""
    if config.compile is not True:
        return
    error = simulator.why_not_recordable()
    if error and not isinstance(error, NotRepeatable):
        raise UsageError(f"The task cannot be compiled: {error}. {_WITHOUT_COMPILING}")
    if not config.device.startswith("cuda") and compiler_identity() is None:
        raise UsageError(f"{_NO_COMPILER} {_WITHOUT_COMPILING}")


def choose_engine(
    config: Config, simulator: Simulator, workload: Workload, note: Callable[[str], None]
) -> dict[str, Any]:
    """The values of `compile` and `backend` to begin with."""
    check_can_compile(config, simulator)
    backends = _backends(config)
    if error := simulator.why_not_recordable():
        doubt = ", and may not repeat or resume exactly" * isinstance(error, NotRepeatable)
        note(f"The task cannot be compiled{doubt}: {error}. {_TRAINS_EAGERLY}")
        return EAGER
    if config.compile is False:
        return EAGER
    if config.backend in backends:
        backend = config.backend
    elif config.compile is True:
        backend = backends[0]
    elif config.device != "cpu":
        backend = "fused" if gpu_seconds(workload) > _GPU_SECONDS_WORTH_FUSING else "graph"
    elif _pays(workload):
        backend = "native"
    else:
        return EAGER
    if config.device == "cpu" and compiler_identity() is None:
        note(f"{_NO_COMPILER} {_TRAINS_EAGERLY}")
        return EAGER
    return {"compile": True, "backend": backend}


def use_of_threads(config: Config, workload: Workload) -> Threads:
    def within_operators(steps: list[RepeatedStep]) -> int:
        cost, _ = max(steps, key=lambda step: step.calls * step.cost.multiplications)
        is_all_compiled = config.compile and workload.is_pure_torch
        return compiled_threads(cost, workload.envs) if is_all_compiled else eager_threads(cost)

    if config.device != "cpu":
        return Threads(1)
    learning = [step for step in workload.steps if step.cost.has_backward_pass]
    lanes = [useful_lanes(step.cost) for step in learning if config.backend == "native"]
    if not (lanes and all(lanes)):
        return Threads(within_operators(workload.steps))
    others = [step for step in workload.steps if not step.cost.has_backward_pass]
    return Threads(max(lanes), has_lanes=True, beside_lanes=within_operators(others))


def start_engine(algorithm: Algorithm, plan: Plan, cores: int, display: Display) -> FastSteps:
    config = plan.config
    assert config.precision != "auto"
    for step in algorithm.all_steps:
        step.precision = config.precision
    if config.backend == "auto":
        return FastSteps()
    threads = plan.operator_threads
    return compile_steps(algorithm.engine_steps, threads, cores, display.busy, config.backend)


def next_engine(
    config: Config,
    failure: CompileError | NotRecordable,
    insists: bool,
    note: Callable[[str], None],
) -> dict[str, Any]:
    """The engine to fall back to. If the user `insists`, a step without a record is refused."""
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


def _pays(workload: Workload) -> bool:
    saved, spent = 0.0, float(_COST_OF_ANY_BUILD)
    for cost, calls in workload.steps:
        fused = 0 if cost.has_convolutions else cost.elements  # convolutions run as they did
        saved += calls * (cost.operators * _SAVED_PER_OPERATOR + fused * _SAVED_PER_ELEMENT)
        spent += cost.operators * _COST_PER_OPERATOR
    return saved > spent
