import importlib
import sys
from pathlib import Path

import pytest
import torch

from harness import algorithm_of, assert_same_run, gym, task, watching_each_step
from rlrun.engine import NotRecordable, cache, record
from rlrun.engine.agreement import undoing
from rlrun.engine.replay import replay
from rlrun.engine.rewrites import cpu_rewrites, gpu_rewrites, rational_tanh
from rlrun.errors import UsageError

VARIANTS = [
    "",
    "env=cartpole optim=lamb schedule=adaptive_kl algo.target_kl=0.01 algo.clip_value=0.2",
    "env=acrobot policy=gru algo.sequence_steps=4 +randomize.gravity=0.9..1.1",
    "env=pendulum latency.obs.lag=10..90ms latency.obs.hold_prob=0.5 latency.obs.update_period=2 "
    "latency.obs.noise=0.1 latency.action.lag=0..2 latency.action.drop_prob=0.1",
    f"{task('Sensors')} +latency.sensors.imu.lag=1",
    "algo=ars env=mountain_car",
    "algo=ars env=mountain_car_continuous policy=gru latency.obs.sample_period=2",
]


def keys(overrides, threads=1):
    with algorithm_of(overrides) as algorithm:
        return [
            cache.cache_key(record(s.lanes[0]).program, threads) for s in algorithm.engine_steps
        ]


@pytest.mark.parametrize("overrides", VARIANTS)
def test_every_step_runs_on_the_meta_device(overrides):
    """There, reading a value, a data-dependent shape or a stray CPU tensor would raise."""
    with algorithm_of(overrides, device="meta") as algorithm:
        for step in algorithm.engine_steps:
            recording = record(step.lanes[0])
            assert recording.tensors and all(tensor.is_meta for tensor in recording.tensors)


@pytest.mark.parametrize("overrides", [*VARIANTS, f"{gym('Spaces')} +env.kwargs.actions=nested"])
@pytest.mark.parametrize("rewrites", [cpu_rewrites(threads=2), gpu_rewrites()], ids=["cpu", "gpu"])
def test_a_rewritten_replay_does_what_the_step_does(overrides, rewrites):
    compared = []

    def compare(step):
        program, tensors, written, *_ = record(step.lanes[0])
        copies = [tensor.clone() for tensor in tensors]
        replay(program, copies, rewrites)
        with undoing(written):
            step.run_eagerly()
            torch.testing.assert_close(copies, tensors, atol=1e-4, rtol=1e-4, equal_nan=True)
        compared.append(step)

    wide = "algo.directions=8" if "ars" in overrides else "algo.num_envs=256 algo.rollout_steps=4"
    with algorithm_of(f"{overrides} {wide}") as algorithm:
        algorithm.iterate(0)()
        watching_each_step(algorithm, compare)
        algorithm.iterate(1)()
    assert set(compared) == set(algorithm.engine_steps)


def test_recording_leaves_every_tensor_as_it_was():
    weights = torch.arange(4.0)
    half = weights[2:]
    record(lambda: (half.mul_(2), weights.add_(half.sum())))
    assert weights.tolist() == [0, 1, 2, 3]


def test_the_fast_tanh_is_within_its_stated_error():
    x = torch.cat([torch.linspace(-12, 12, 400_001), torch.tensor([1e-30, 1e30, -torch.inf])])
    assert (rational_tanh(x) - x.double().tanh()).abs().max() < 5e-7
    assert rational_tanh(torch.tensor(torch.nan)).isnan()


def test_swept_numbers_share_their_compiled_code():
    swept = (
        "seed=5 steps=999 optim.lr=0.1 optim.weight_decay=0.1 algo.gamma=0.5 algo.clip_ratio=0.3"
    )
    assert keys("") == keys(f"{swept} algo.entropy_coef=0.1 schedule=linear")


@pytest.mark.parametrize(
    "change", ["policy.activation=relu", "algo.num_envs=8", "+env.kwargs.gravity=9", "optim=lamb"]
)
def test_another_computation_gets_another_key(change):
    assert keys(change) != keys("")


def test_threads_torch_and_the_cpu_are_in_the_key(monkeypatch):
    program = record(torch.zeros(1).zero_).program
    seen = [cache.cache_key(program, 1), cache.cache_key(program, 2)]
    monkeypatch.setattr(torch, "__version__", "9.9")
    seen.append(cache.cache_key(program, 1))
    monkeypatch.setattr(cache, "compiler_identity", lambda: "#define __AVX9__ 1")
    assert len({*seen, cache.cache_key(program, 1)}) == 4


def test_a_change_in_a_helper_module_of_a_task_changes_the_key(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("helped.py").write_text(
        "import helper, toy_tasks\n"
        "class Helped(toy_tasks.Clock):\n"
        "    def observe(self, state): return helper.bend(super().observe(state))\n"
    )
    Path("helper.py").write_text("def bend(x): return x.sin()")
    before = keys("env=task env.target=helped:Helped")
    Path("helper.py").write_text("def bend(x): return x.cos()")
    importlib.reload(sys.modules["helper"])
    assert keys("env=task env.target=helped:Helped")[0] != before[0]


@pytest.mark.parametrize(
    ("sin", "cause"),
    [
        ("branch", "reads a tensor's value"),
        ("mask", "boolean mask"),
        ("numpy", "out of torch"),
        ("torch_random", "its own random numbers"),
        ("python_random", "its own random numbers"),
        ("counter", r"changes Misbehaves.calls"),
    ],
)
def test_what_a_replay_would_get_wrong_is_refused(sin, cause):
    with pytest.raises(NotRecordable, match=cause):
        keys(f"{task('Misbehaves')} +env.kwargs.sin={sin}")


def test_such_a_task_trains_eagerly_unless_the_user_insists(train, capsys):
    settings = (
        f"{task('Misbehaves')} +env.kwargs.sin=branch steps=1e9 stop_at_return=0 eval.every=1"
    )
    assert train(f"{settings} compile=auto").summary["engine"] == "eager"
    assert "cannot be compiled" in capsys.readouterr().out
    with pytest.raises(UsageError, match="compile=false"):
        train(f"{settings} compile=true")


def test_without_a_compiler_auto_says_so_in_one_line(train, capsys, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    run = train("compile=auto steps=1e9 stop_at_return=0 eval.every=1")
    assert run.summary["engine"] == "eager"
    assert capsys.readouterr().out.count("C++ compiler") == 1
    with pytest.raises(UsageError, match="install g"):
        train("compile=true")


def test_a_kept_view_that_changes_the_values_is_refused():
    turn = torch.tensor([1 + 2j])
    for view in (turn.conj(), turn.imag):
        with pytest.raises(NotRecordable, match="clone"):
            record(view.clone)


def test_a_run_whose_compiling_fails_is_the_eager_run(train, monkeypatch, capsys):
    Path("file").touch()
    monkeypatch.setenv("RLRUN_CACHE_DIR", "file/cache")
    settings = "threads=2 steps=1e9 stop_at_return=0 eval.every=640"
    failed = train(f"{settings} compile=auto")
    assert capsys.readouterr().out.count("cannot be compiled") == 1
    assert_same_run(failed, train(f"{settings} compile=false"))
