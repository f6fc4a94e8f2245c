"""The settings under which Inductor builds steps, whatever the user has set for other work."""

import contextlib
import os
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from rlrun.engine.recording import Program

_USERS_SETTINGS = ("TORCHINDUCTOR_", "INDUCTOR_", "TORCH_COMPILE", "TORCHDYNAMO_", "AOT_INDUCTOR_")

_OPTIONS: dict[str, Any] = {
    "cpp_wrapper": False,
    # It would merge each bias into its product, which first copies the bias over the output.
    "pattern_matcher": False,
    "use_joint_graph_passes": False,  # patterns of attention, which only cost build time
}
CPU_OPTIONS: dict[str, Any] = _OPTIONS | {
    # As one multiply-add, a * a - b * b can be negative where a equals b, and its root a NaN.
    "cpp.enable_floating_point_contract_flag": "off",
    # Waking a second thread costs more than a loop this short.
    "cpp.min_chunk_size": 2048,
    # On a few values, such as one env's observation, a masked vector is slower than a loop.
    "cpp.enable_loop_tail_vec": False,
    "cpp.vec_isa_ok": True,  # skips a slow probe of the CPU
}


def gpu_options(program: Program) -> dict[str, Any]:
    return _OPTIONS | {
        "combo_kernels": True,  # independent small kernels share a launch
        # A sort, such as ARS's, fails to build if it shares one.
        "combo_kernels_pointwise_only": any("sort" in call.operator for call in program.calls),
        # No choice that changes the rounding may rest on a timing, or a resume would not be exact.
        "deterministic": True,
        "shape_padding": False,
        # A task must round as it does eagerly: with no multiply-adds, and with true division.
        "emulate_precision_casts": True,
        "eager_numerics.division_rounding": True,
    }


def without_known_faults() -> contextlib.AbstractContextManager[object]:
    """Before torch 2.13, one fusion on the CPU forgets that a write must wait for its readers."""
    if torch.__version__ >= "2.13":
        return contextlib.nullcontext()
    fusion = "torch._inductor.codegen.cpp.CppScheduling._can_fuse_nodes_with_compatible_ranges"
    return mock.patch(fusion, return_value=False)


def build_environment(cache: Path) -> dict[str, str]:
    """The environment variables for a build that keeps its files in `cache`."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(_USERS_SETTINGS)}
    return kept | {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
