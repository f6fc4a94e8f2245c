"""Gets values and times from a device without making it wait for the host."""

import time

import torch
from torch import Tensor

_WORKS_WHILE_THE_HOST_WAITS = {"cpu"}


def is_asynchronous(device: torch.device) -> bool:
    """Whether the device queues its work, so that reading a value has to wait for the queue."""
    return device.type not in _WORKS_WHILE_THE_HOST_WAITS


class Moment:
    """When the device finishes all that it has been given so far."""

    def __init__(self, device: torch.device) -> None:
        self._seconds, self._event = time.perf_counter(), None
        if device.type == "cuda":
            self._event = torch.cuda.Event(enable_timing=True)
            self._event.record(torch.cuda.current_stream(device))

    def wait(self) -> None:
        if self._event:
            self._event.synchronize()

    def seconds_since(self, earlier: "Moment") -> float:
        self.wait()
        if self._event and earlier._event:
            return earlier._event.elapsed_time(self._event) / 1000
        return self._seconds - earlier._seconds


class Readback:
    """A copy of a tensor as it will be at this moment. Later work on the device is not held up."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy = tensor.to("cpu", non_blocking=True, copy=True)
        self.moment = Moment(tensor.device)

    def wait(self) -> Tensor:
        self.moment.wait()
        return self._copy
