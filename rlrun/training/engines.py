"""Decides whether a run is worth compiling, and gives its steps their engine."""

from collections.abc import Callable

from rlrun.algos.contract import Algorithm, Workload
from rlrun.config.latency import LatencyConfig
from rlrun.config.schema import Config
from rlrun.config.section import AUTO
from rlrun.engine import (
    CompileError,
    NotRecordable,
    capture_steps,
    compile_steps,
    compiler_identity,
    record,
)
from rlrun.errors import RlrunError, RunError, UsageError
from rlrun.policy import Policy
from rlrun.reporter import Reporter
from rlrun.sim.simulator import Simulator

# What compiling saves and costs, in seconds, as measured on two cores of a server CPU.
_SAVED_PER_OPERATOR = 4.5e-6
_SAVED_PER_ACTIVATION = 1e-9
_COST_PER_OPERATOR = 0.012
_LATENCY_OPERATORS = 100


def should_compile(
    config: Config,
    simulator: Simulator,
    policy: Policy,
    workload: Workload,
    note: Callable[[str], None],
) -> bool:
    insists = config.compile is True
    try:
        operators = len(record(simulator.trial_step).program.calls) if simulator.trial_step else 0
    except NotRecordable as error:
        problem = f"The task cannot be compiled, and may not repeat or resume exactly: {error}"
        _do_without(problem, insists, UsageError, note)
        return False
    if config.device != "cpu":
        return True  # capturing a graph takes a moment
    if config.compile == AUTO and not _pays(config, policy, workload, operators):
        return False
    if config.compile and compiler_identity() is None:
        problem = "No C++ compiler was found (install g++, or name one in CXX)"
        _do_without(problem, insists, UsageError, note)
        return False
    return bool(config.compile)


def start_engine(
    algorithm: Algorithm, config: Config, cores: int, insists: bool, reporter: Reporter
) -> str:
    """Make the steps fast, and return the engine's name. Unless the user `insists`, it may fail."""
    device, steps = algorithm.policy.weights.device, algorithm.engine_steps
    if not config.compile:
        return "eager"
    try:
        if device.type == "cuda":
            capture_steps(steps, device)
            return "cuda_graph"
        compile_steps(steps, algorithm.operator_threads(), cores, reporter.busy)
        return "compiled"
    except (NotRecordable, CompileError) as error:
        _do_without(f"The step cannot be compiled: {error}", insists, RunError, reporter.note)
        return "eager"


def _pays(config: Config, policy: Policy, workload: Workload, task_operators: int) -> bool:
    env_operators = task_operators + _LATENCY_OPERATORS * (config.latency != LatencyConfig())
    saved = (workload.operators + workload.env_calls * env_operators) * _SAVED_PER_OPERATOR
    if not policy.encoders:  # convolutions run as they did
        saved += workload.network_rows * policy.activations * _SAVED_PER_ACTIVATION
    return saved > workload.compile_seconds + env_operators * _COST_PER_OPERATOR


def _do_without(
    problem: str, insists: bool, refusal: type[RlrunError], note: Callable[[str], None]
) -> None:
    if insists:
        raise refusal(f"{problem}. compile=false trains without compiling.")
    note(f"{problem}. This run trains eagerly, which is slower.")
