"""The part of the machine that one run may use."""

from dataclasses import dataclass

import torch

from rlrun.core.machine import usable_cores, usable_memory
from rlrun.core.ranks import Ranks
from rlrun.errors import UsageError


@dataclass(frozen=True)
class Resources:
    cores: int
    gpu: int = 0  # which one `auto` and `cuda` mean
    ranks: Ranks = Ranks()  # noqa: RUF009

    @classmethod
    def of_process(cls) -> "Resources":
        ranks = Ranks.from_environment()
        return cls(max(1, usable_cores() // ranks.local_size), ranks.local_rank, ranks)

    def device(self, name: str) -> torch.device:
        return torch.device("cuda", self.gpu) if name == "cuda" else torch.device(name)

    def memory(self, name: str) -> int:
        device = self.device(name)
        is_gpu = device.type == "cuda"
        return torch.cuda.get_device_properties(device).total_memory if is_gpu else usable_memory()


def has_device(name: str, resources: Resources) -> bool:
    if not name.startswith("cuda"):
        return True
    return resources.device(name).index < torch.cuda.device_count()


def all_have_device(name: str, resources: Resources) -> bool:
    """Every rank must call this. Ranks on different types of device would wait for ever."""
    return all(resources.ranks.all_gather(has_device(name, resources)))


def check_device(name: str, resources: Resources) -> None:
    if not has_device(name, resources):
        count = torch.cuda.device_count()
        sees = f"only {count}, numbered from 0" if count else "none"
        raise UsageError(f"device={name} needs a CUDA GPU, and torch sees {sees}. Use device=cpu.")
