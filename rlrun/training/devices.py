"""Chooses a run's device and the precision of its products, and refuses a job that is too large."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from rlrun.algos.contract import Workload
from rlrun.algos.registry import ALGORITHMS
from rlrun.config.env import MjlabConfig, TaskConfig
from rlrun.config.schema import Config
from rlrun.engine import Precision, is_out_of_gpu_memory
from rlrun.errors import RunError, UsageError
from rlrun.machine import usable_memory
from rlrun.policy import Policy

# Fitted to the measurements in docs/performance.md. On an H100, jobs small enough for a CPU to
# compete take a fixed time for each launch. The CPU's figures are for two cores.
_GPU_SECONDS_PER_ENV_CALL = 1.4e-4
_GPU_SECONDS_PER_UPDATE = 6.5e-4
_CPU_SECONDS_PER_MULTIPLICATION = 2e-11
_CPU_SECONDS_PER_TASK_STEP = 4e-8


def gpu_seconds(workload: Workload) -> float:
    """The least time that the run takes as plain CUDA graphs."""
    return (
        workload.env_calls * _GPU_SECONDS_PER_ENV_CALL + workload.updates * _GPU_SECONDS_PER_UPDATE
    )


def gains_from_gpu(config: Config, policy: Policy, workload: Workload) -> bool:
    if isinstance(config.env, MjlabConfig):
        return True
    on_cpu = workload.network_rows * policy.multiplications * _CPU_SECONDS_PER_MULTIPLICATION
    if isinstance(config.env, TaskConfig):
        on_cpu += workload.env_calls * workload.envs * _CPU_SECONDS_PER_TASK_STEP
    return gpu_seconds(workload) < on_cpu


def choose_precision(
    config: Config, device: torch.device, note: Callable[[str], None]
) -> Precision:
    has_tf32 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    if config.precision == "auto":
        # Eager code waits for the host and not for its products, so it has nothing to gain.
        return "tf32" if has_tf32 and config.compile else "float32"
    if config.precision == "tf32" and not has_tf32:
        note(f"device={config.device} has no TF32, so this run's products are float32.")
        return "float32"
    return config.precision


def check_memory(config: Config, needed: float, device: torch.device) -> None:
    is_gpu = device.type == "cuda"
    there_is = torch.cuda.get_device_properties(device).total_memory if is_gpu else usable_memory()
    if needed > there_is:
        raise UsageError(
            f"This config needs about {needed / 1e9:,.1f} GB of memory, and "
            f"{'the GPU' if is_gpu else 'this machine'} has {there_is / 1e9:,.1f} GB. "
            f"Lower {ALGORITHMS[config.algo.name].size_keys}, or the size of the policy."
        )


@contextlib.contextmanager
def explaining_gpu_memory(config: Config) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_gpu_memory(error):
            raise
        raise RunError(
            f"The GPU ran out of memory. Lower {ALGORITHMS[config.algo.name].size_keys}, "
            "eval.episodes, or the size of the policy. If another program was using the GPU, "
            "`rlrun resume` goes on from the last checkpoint, as it does with device=cpu."
        ) from error
