"""No fast form of a step is trusted: not at first, and not later."""

import os
import time
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import algorithm_of, assert_same_run, cli, metrics_without_clocks, watching_each_step
from interruptions import train_with_a_stop
from rlrun.engine import (
    CompileError,
    FastSteps,
    Step,
    backends,
    cache,
    checking,
    compile_steps,
    record,
)
from rlrun.engine.agreement import find_disagreement
from rlrun.engine.checking import Built, Recorded
from rlrun.engine.cuda import GraphRunner
from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.precision import is_coarse_product
from rlrun.errors import RunError
from rlrun.runs.folder import Run


def disagreement(eager, fast, x):
    out = torch.zeros_like(x)
    before = x.clone()
    found = find_disagreement(lambda: out.copy_(eager(x)), lambda: out.copy_(fast(x)), [out])
    assert torch.equal(x, before) and not out.any()
    return found


@pytest.mark.parametrize(
    "wrong",
    [
        torch.zeros_like,
        lambda x: 1.02 * x.sin(),
        lambda x: x.sin().roll(1),
        lambda x: x.sin().index_fill(0, torch.tensor(5), 1),
        lambda x: x.sin().index_fill(0, torch.tensor(5), torch.nan),
    ],
)
def test_a_wrong_result_is_found(wrong):
    assert "shape [4096]" in disagreement(torch.sin, wrong, torch.linspace(-3, 3, 4096))


@given(st.floats(0.1, 1e3), st.integers(1, 9))
def test_a_threshold_that_rounding_tips_is_no_fault(edge, size):
    x = torch.full((size,), edge)
    limit = float(x[0] * 1.2345)

    def over(factor):
        return lambda x: 9.0 * (x * 1.2345 * factor > limit)

    assert disagreement(over(0.99), over(1.01), x)
    assert disagreement(over(1), over(1.0000003), x) is None


@pytest.mark.parametrize("f", [lambda x: (1e5 * x.sqrt()).sin(), lambda x: 1 - (x + 6).tanh() ** 2])
def test_magnified_rounding_is_no_fault(f):
    x = torch.linspace(1.1, 1.9, 50)
    assert not f(x).allclose(f(x.double()).float(), rtol=0.005, atol=0)
    assert disagreement(f, lambda x: f(x.double()), x) is None


class Tf32(OperatorMode):
    """Rounds the operands of a product as a tensor core does, where that is allowed."""

    def call(self, operator, args, kwargs):
        if is_coarse_product(operator) and args[0].dtype == torch.float32:
            args = [(each.view(torch.int32) + 0x1000 & -0x2000).view(each.dtype) for each in args]
        return operator(*args, **kwargs)


def test_whether_a_product_took_tf32_is_no_fault():
    """On a GPU, that is for cuBLAS to decide, and fused code has some products as plain sums."""
    found = []

    def compare(step):
        step.precision = "tf32"
        written = record(step.lanes[0]).written
        with Tf32():
            found.append(find_disagreement(step.run_eagerly, step.lanes[0], written))

    with algorithm_of("env=cartpole algo.num_envs=4096 algo.rollout_steps=2") as ppo:
        for iteration in range(2):
            watching_each_step(ppo, compare)
            ppo.iterate(iteration)()
            ppo.model.weights *= 3
    assert found == [None] * 10


@pytest.fixture
def broken(monkeypatch):
    """Stands in for the compilers. `broken[backend]` is "build", or the first call that is lost."""
    faults = {}

    def build(steps, backend, *_):
        if faults.get(backend) == "build":
            raise ImportError("no such class")

        def runner(step):
            calls = iter(range(10**9))

            def run(times):
                lost = faults.get(backend, 10**9)
                step.run_eagerly(sum(next(calls) < lost for _ in range(times)))

            return Built(run)

        return [runner(each.step) for each in steps]

    monkeypatch.setattr(backends, "_build", build)
    return faults


@pytest.mark.parametrize("algo", ["ppo", "ars"])
@pytest.mark.parametrize("fault", ["build", 0])
def test_a_run_takes_the_next_way_down_and_a_resume_takes_the_same(
    train, broken, capsys, algo, fault
):
    settings = f"algo={algo} compile=true"
    broken["native"] = fault
    run = train_with_a_stop(settings, after=3)
    assert run.config.backend == "fused"
    broken.clear()
    assert "bit-exact" not in cli(f"resume {run}").out
    assert (run.config.backend, run.summary["engine"]) == ("fused", "compiled")
    assert_same_run(run, train(f"{settings} backend=fused"))

    broken.update(native=fault, fused=fault)
    capsys.readouterr()
    run = train(settings)
    said = capsys.readouterr().out
    assert said.count("takes backend=fused") == said.count("trains eagerly") == 1
    assert (run.config.compile, run.summary["engine"]) == (False, "eager")
    assert_same_run(run, train(f"algo={algo}"))


def test_code_that_goes_wrong_later_is_noticed_and_no_saved_work_is_lost(train, broken, capsys):
    broken["fused"] = 80
    run = train("backend=fused compile=true steps=640 checkpoint.every_seconds=0")
    assert "disagrees with eager code" in capsys.readouterr().out
    assert (run.summary["status"], run.summary["engine"]) == ("finished", "eager")
    assert [row["step"] for row in run.metrics] == list(range(64, 641, 64))


def test_comparisons_leave_a_run_as_it_would_have_been(train, broken):
    settings = "env=cartpole latency.obs.lag=0..2 steps=640"
    checked = train(f"{settings} compile=true backend=fused")
    assert checked.summary["engine"] == "compiled"
    assert metrics_without_clocks(checked) == metrics_without_clocks(train(settings))


def test_a_full_gpu_is_explained_and_is_no_reason_to_take_a_slower_way(train, monkeypatch):
    def build(*_):
        raise RuntimeError("while capturing") from torch.OutOfMemoryError()

    monkeypatch.setattr(backends, "_build", build)
    with pytest.raises(RunError, match=r"ran out of memory. Lower algo.num_envs"):
        train("compile=true")


def test_a_gpu_that_fills_up_later_loses_nothing(train, monkeypatch):
    def run_eagerly(step, times=1, real=Step.run_eagerly):
        if len(Run(Path("run")).metrics) == 2:
            raise torch.OutOfMemoryError
        real(step, times)

    settings = "algo=ars checkpoint.every_seconds=0"
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"Lower algo.directions"):
        patch.setattr(Step, "run_eagerly", run_eagerly)
        train(settings, folder="run")
    assert "ran out of memory" in Run(Path("run")).summary["error"]
    assert_same_run(train(settings, folder="run"), train(settings))


@given(st.lists(st.integers(0, 700), max_size=12))
def test_graphs_make_every_repeat_and_a_usual_count_is_one_launch(requests):
    launches = []
    run = GraphRunner(lambda times: lambda: launches.append(times))
    for times in [*requests, 32, 32]:
        launches.clear()
        run(times)
        assert sum(launches) == times
    assert launches == [32]


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_DIR", "cache")
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    entries = [cache.use_entry(number) for number in range(4)]
    for age, folder in enumerate([*entries, Path("cache/users own")], start=1):
        folder.mkdir(parents=True)
        (folder / "step.so").write_bytes(bytes(1000))
        os.utime(folder, (time.time() - 3600 * age,) * 2)
    cache.use_entry(3)
    cache.prune()
    assert [entry.exists() for entry in entries] == [True, False, False, True]
    assert Path("cache/users own/step.so").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "fused"])
def test_the_users_inductor_settings_do_not_reach_the_build(monkeypatch, backend):
    monkeypatch.setenv("RLRUN_CACHE_DIR", "cache")
    monkeypatch.setenv("TORCHINDUCTOR_CPP_WRAPPER", "1")
    count = torch.zeros(3)
    step = Step(lambda: count.add_(1))
    fast = compile_steps([step], 1, 1, print, backend)
    step.run(7)
    assert count.tolist() == [7, 7, 7] and fast.failure() is None


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "fused"])
def test_code_that_does_not_match_is_not_cached(monkeypatch, backend):
    monkeypatch.setenv("RLRUN_CACHE_DIR", "cache")
    count = torch.zeros(3)
    step = Step(lambda: count.add_(1))
    monkeypatch.setattr(step, "run_eagerly", lambda: count.add_(2))
    with pytest.raises(CompileError, match="disagrees"):
        compile_steps([step], 1, 1, print, backend)
    assert not [*Path("cache").glob("*/*.so"), *Path("cache").glob("*/proven")]


@pytest.mark.parametrize(
    ("was_cached", "calls", "checks"), [(False, 100, 5), (True, 100, 1), (True, 950, 5)]
)
def test_cached_code_is_compared_as_the_time_allows(monkeypatch, was_cached, calls, checks):
    """By this clock a fast call takes a second, and so does a comparison."""
    now, compared, count = [0.0], [], torch.zeros(())

    def wait(seconds):
        now[0] += seconds

    monkeypatch.setattr(checking.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(checking, "find_disagreement", lambda *_: compared.append(wait(1)))
    step = Step(lambda: count.add_(1))
    FastSteps([Recorded(step, [record(step.lanes[0])])], [Built(wait, was_cached=was_cached)])
    for _ in range(calls):
        step()
    assert len(compared) == checks and now[0] == calls + len(compared)
