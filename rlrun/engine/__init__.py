"""Runs step functions eagerly, as compiled CPU code, or as CUDA graphs.

A step is a function without arguments that reads tensors and writes its results into them in
place. It has fixed shapes, draws no random numbers and never looks at a tensor's value from Python.
"""

from rlrun.engine.cache import compiler_identity
from rlrun.engine.compiled import compile_steps
from rlrun.engine.cpu import configure_cpu
from rlrun.engine.cuda_graph import capture_steps
from rlrun.engine.orders import CompileError
from rlrun.engine.recording import NotRecordable, record
from rlrun.engine.step import Step

__all__ = [
    "CompileError",
    "NotRecordable",
    "Step",
    "capture_steps",
    "compile_steps",
    "compiler_identity",
    "configure_cpu",
    "record",
]
