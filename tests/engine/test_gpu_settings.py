"""The parts of the GPU's path that torch lets a CPU try."""

import contextlib
import gc
import subprocess
import sys
from unittest import mock

import pytest
import torch

from rlrun.engine import record
from rlrun.engine.cuda import Capturer
from rlrun.engine.inductor import gpu_options

SWITCHING = """
import torch
from rlrun.engine.precision import allowing_tf32

matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
torch.backends.fp32_precision, cudnn.conv.fp32_precision = "tf32", "ieee"
for allowed, name in [(False, "ieee"), (True, "tf32")]:
    with allowing_tf32(allowed):
        assert matmul.allow_tf32 == cudnn.allow_tf32 == allowed
        assert matmul.fp32_precision == cudnn.conv.fp32_precision == name
    assert (matmul.fp32_precision, cudnn.conv.fp32_precision) == ("tf32", "ieee")
"""


def test_tf32_can_be_switched_after_a_user_set_it_in_torchs_new_way():
    subprocess.run([sys.executable, "-c", SWITCHING], check=True)


@pytest.mark.slow
def test_inductor_knows_every_option():
    from torch._inductor import config

    options = gpu_options(record(torch.zeros(1).zero_).program)
    assert options.keys() <= config.get_config_copy().keys()


def test_only_a_step_that_sorts_keeps_its_reductions_apart():
    values = torch.zeros(3)
    for step, is_apart in [(values.argsort, True), (values.sum, False)]:
        assert gpu_options(record(step).program)["combo_kernels_pointwise_only"] == is_apart


def test_nothing_is_collected_during_a_capture(monkeypatch):
    cuda = mock.MagicMock(graph=lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch, "cuda", cuda)
    collecting = []
    Capturer().capture(lambda: collecting.append(gc.isenabled()), 2)
    assert collecting == [False, False] and gc.isenabled()
