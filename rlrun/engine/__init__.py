"""Runs step functions eagerly, as compiled code, or as CUDA graphs.

A step is a function without arguments that reads tensors and writes its results into them in
place. It has fixed shapes, draws no random numbers and never looks at a tensor's value from Python.
"""

from rlrun.engine.backends import BACKENDS, Backend, compile_steps
from rlrun.engine.cache import compiler_identity
from rlrun.engine.checking import FastSteps
from rlrun.engine.cost import Cost, measure, measure_step
from rlrun.engine.cpu.settings import configure_cpu
from rlrun.engine.cuda import configure_cuda, is_out_of_gpu_memory
from rlrun.engine.dispatch import is_surely_false
from rlrun.engine.failures import CompileError, NotRecordable, NotRepeatable
from rlrun.engine.precision import Precision, exact_arithmetic
from rlrun.engine.readback import Moment, Readback, is_asynchronous
from rlrun.engine.recording import record
from rlrun.engine.step import Sample, Step

__all__ = [
    "BACKENDS",
    "Backend",
    "CompileError",
    "Cost",
    "FastSteps",
    "Moment",
    "NotRecordable",
    "NotRepeatable",
    "Precision",
    "Readback",
    "Sample",
    "Step",
    "compile_steps",
    "compiler_identity",
    "configure_cpu",
    "configure_cuda",
    "exact_arithmetic",
    "is_asynchronous",
    "is_out_of_gpu_memory",
    "is_surely_false",
    "measure",
    "measure_step",
    "record",
]
