"""Whether a run gains from a GPU, the precision of its products, and a GPU that is full."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from rlrun.config.parse import algorithm_settings
from rlrun.config.schema import Config
from rlrun.engine import Precision, is_out_of_gpu_memory
from rlrun.errors import RunError
from rlrun.training.rehearsal import Workload

# Fitted to the measurements in docs/performance.md. On an H100, jobs small enough for a CPU to
# compete take a fixed time for each launch. The CPU's figures are for two cores.
_GPU_SECONDS_PER_STEP = 1.4e-4
_GPU_SECONDS_PER_UPDATE = 6.5e-4
_CPU_SECONDS_PER_MULTIPLICATION = 2e-11
_CPU_SECONDS_PER_TASK_STEP = 4e-8
# For a quadruped. Up to 4,096 worlds, Warp takes about the same time for any batch.
_CORE_SECONDS_PER_ROBOT_STEP, _WARP_SECONDS_PER_BATCH_STEP = 4e-5, 2e-3


def gpu_seconds(workload: Workload) -> float:
    """The least time that the run takes as plain CUDA graphs."""
    return sum(
        calls * (_GPU_SECONDS_PER_UPDATE if cost.has_backward_pass else _GPU_SECONDS_PER_STEP)
        for cost, calls in workload.steps
    )


def gains_from_gpu(workload: Workload, physics_cores: int = 0) -> bool:
    """`physics_cores` would run a MuJoCo task's physics, if that can move to the GPU."""
    multiplications = sum(calls * cost.multiplications for cost, calls in workload.steps)
    on_cpu, on_gpu = multiplications * _CPU_SECONDS_PER_MULTIPLICATION, gpu_seconds(workload)
    if workload.is_pure_torch:
        on_cpu += workload.env_steps * _CPU_SECONDS_PER_TASK_STEP
    if physics_cores:
        on_cpu += workload.env_steps * _CORE_SECONDS_PER_ROBOT_STEP / physics_cores
        on_gpu += workload.env_steps / workload.envs * _WARP_SECONDS_PER_BATCH_STEP
    return on_gpu < on_cpu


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


@contextlib.contextmanager
def explaining_gpu_memory(config: Config) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_gpu_memory(error):
            raise
        raise RunError(
            f"The GPU ran out of memory. Lower {algorithm_settings(config).size_keys}, "
            "eval.episodes, or the size of the policy. If another program was using the GPU, "
            "`rlrun resume` goes on from the last checkpoint, as it does with device=cpu."
        ) from error
