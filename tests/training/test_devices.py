"""What `auto` chooses on a machine with a GPU, whose presence is all that is pretended here."""

from types import SimpleNamespace

import pytest
import torch

from rlrun.config.compose import compose
from rlrun.core.ranks import Ranks
from rlrun.training.plan import make_plan
from rlrun.training.resources import Resources

SHAPE = "recipe=none algo.minibatches=4 algo.epochs=4"


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=8e10)
    )


def planned(overrides, ranks=Ranks()):  # noqa: B008
    return make_plan(compose(overrides.split()), Resources(2, ranks=ranks), print).config


@pytest.mark.parametrize(
    ("overrides", "faster"),
    [
        (f"env=cartpole {SHAPE} algo.num_envs=4 algo.rollout_steps=128", "cpu"),
        (f"env=cartpole {SHAPE} algo.num_envs=1024 algo.rollout_steps=32", "cuda"),
        ("algo=ars env=pendulum recipe=none policy=linear algo.directions=512", "cpu"),
        ("algo=ars env=pendulum recipe=none policy=linear algo.directions=8192", "cuda"),
    ],
)
def test_auto_takes_the_device_that_was_measured_to_be_faster(overrides, faster):
    assert planned(overrides).device == faster


def test_only_a_long_run_waits_for_fusing_unless_it_is_asked_for():
    choices = [
        (config.backend, config.precision)
        for more in ("steps=1e5", "steps=1e9", "steps=1e5 compile=true", "compile=false")
        for config in [planned(f"env=cartpole device=cuda {more}")]
    ]
    assert choices == [("graph", "tf32"), ("fused", "tf32"), ("fused", "tf32"), ("auto", "float32")]


def test_ranks_take_a_gpu_only_if_all_have_one(monkeypatch):
    monkeypatch.setattr(Ranks, "all_gather", lambda self, value: [value, False])
    monkeypatch.setattr(Ranks, "all_reduce_", lambda self, tensor: tensor)
    assert planned(f"env=cartpole {SHAPE} algo.num_envs=8192", Ranks(size=2)).device == "cpu"
