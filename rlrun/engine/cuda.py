"""Replays steps as CUDA graphs, and holds the settings that exactness on a GPU depends on."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

import torch

from rlrun.engine.garbage import collector_paused
from rlrun.engine.precision import allowing_tf32

Launch = Callable[[], None]

_MOST_REPEATS_PER_GRAPH = 256


class GraphRunner:
    """Makes many repeats of a step one launch.

    A number of repeats gets a graph of its own when it comes up a second time. The odd ones
    around a comparison with eager code replay the graph of a single repeat.
    """

    def __init__(self, capture: Callable[[int], Launch]) -> None:
        self._capture = capture
        self._graphs = {1: capture(1)}
        self._requests: Counter[int] = Counter()

    def __call__(self, times: int) -> None:
        while count := min(times, _MOST_REPEATS_PER_GRAPH):
            times -= count
            self._requests[count] += 1
            if count not in self._graphs and self._requests[count] == 2:
                # The single repeat serves as well if this fails, as it may when memory is short.
                with contextlib.suppress(RuntimeError):
                    self._graphs[count] = self._capture(count)
            if count in self._graphs:
                self._graphs[count]()
            else:
                for _ in range(count):
                    self._graphs[1]()


class Capturer:
    """Its graphs share their scratch memory, since they run in turn and keep nothing in it."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, call: Callable[[], object]) -> None:
        """Call before a capture: libraries initialize on first use, which no graph can hold."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            call()
        torch.cuda.current_stream().wait_stream(self._stream)

    def capture(self, call: Callable[[], object], times: int) -> Launch:
        graph = torch.cuda.CUDAGraph()
        with (
            # Freeing an earlier run's graph would spoil this capture.
            collector_paused(),
            # After a failed capture, torch leaves its own stream selected. This undoes that.
            torch.cuda.stream(torch.cuda.current_stream()),
            # Other threads, such as NCCL's watchdog, may go on calling CUDA meanwhile.
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
        ):
            for _ in range(times):
                call()
        return graph.replay


@contextlib.contextmanager
def configure_cuda(device: torch.device) -> Iterator[None]:
    """Work on `device` in true float32, with convolutions that repeat bit for bit."""
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    previous = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.cuda.device(device), allowing_tf32(False):
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = previous


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    """torch's allocator has an error type for it. The driver, cuBLAS and cuDNN have only text."""
    while error is not None:
        words = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
        if isinstance(error, torch.OutOfMemoryError) or any(each in str(error) for each in words):
            return True
        error = error.__cause__ or error.__context__
    return False
