"""The processes that train one run together. Usually there is just one."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from rlrun.errors import RunError

T = TypeVar("T")

# The others wait this long for a rank that is silent but still connected.
_PATIENCE = timedelta(minutes=10)


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    @classmethod
    def from_environment(cls) -> "Ranks":
        """The ranks that torchrun started, or else this process alone."""
        size = int(os.environ.get("WORLD_SIZE", 1))
        if size == 1 or "MASTER_ADDR" not in os.environ:
            return cls()
        return cls(
            rank=int(os.environ["RANK"]),
            size=size,
            local_rank=int(os.environ.get("LOCAL_RANK", 0)),
            local_size=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        )

    @property
    def is_main(self) -> bool:
        """Whether this rank is the one that evaluates, prints and writes."""
        return self.rank == 0

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        if self.size == 1:
            yield
            return
        has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def all_reduce_(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` by its sum over the ranks."""
        if self.size > 1:
            with self._contact():
                distributed.all_reduce(tensor)
        return tensor

    def stacked(self, tensor: Tensor) -> Tensor:
        """Every rank's tensor, along a new first dimension."""
        own = [
            tensor if rank == self.rank else torch.zeros_like(tensor) for rank in range(self.size)
        ]
        return self.all_reduce_(torch.stack(own))

    def all_reduce_max(self, values: Sequence[int]) -> Sequence[int]:
        """The greatest of each value over the ranks."""
        if self.size == 1:
            return values
        tensor = torch.tensor(values, dtype=torch.long)
        with self._contact():
            distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def all_gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order, on every rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            with self._contact():
                distributed.all_gather_object(values, value)
        return values

    def broadcast(self, value: T) -> T:
        """The main rank's value, on every rank."""
        box = [value]
        if self.size > 1:
            with self._contact():
                distributed.broadcast_object_list(box)
        return box[0]

    @contextlib.contextmanager
    def _contact(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise RunError(f"Rank {self.rank} lost contact with another rank: {error}") from error
