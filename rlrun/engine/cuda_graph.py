"""Replays steps as CUDA graphs: one launch for all of a step's kernels."""

from collections.abc import Sequence

import torch

from rlrun.engine.recording import record
from rlrun.engine.step import Step, repeating


def capture_steps(steps: Sequence[Step], device: torch.device) -> None:
    """Make each step replay a graph. Tensors keep their values."""
    with torch.cuda.device(device):
        # Libraries must set themselves up on a side stream before a capture. Recording does
        # that, undoes its own writes, and refuses what a graph would silently get wrong.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for step in steps:
                record(step.function)
        torch.cuda.current_stream().wait_stream(side)
        graphs = [torch.cuda.CUDAGraph() for _ in steps]
        for step, graph in zip(steps, graphs, strict=True):
            with torch.cuda.graph(graph, stream=side):
                step.function()
    for step, graph in zip(steps, graphs, strict=True):
        step.run = repeating(graph.replay)
