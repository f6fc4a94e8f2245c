import os
import signal
from pathlib import Path

import pytest
import torch

from harness import (
    TINY,
    algorithm_of,
    assert_same_run,
    cli,
    everyday,
    finish,
    gym,
    metrics_without_clocks,
    start,
    watching_each_step,
)
from interruptions import train_with_a_stop
from rlrun.engine import Step, compile_steps, record
from rlrun.engine.agreement import undoing

pytestmark = pytest.mark.slow

LATENCY = "latency.obs.lag=10..90ms latency.obs.hold_prob=0.5 latency.action.lag=0..2"
LANES = "compile=true threads=2 algo.minibatches=1 algo.target_kl=1"


@pytest.mark.parametrize(
    ("overrides", "threads"),
    [
        (f"env=cartpole algo.num_envs=256 {LANES} optim=lamb schedule=adaptive_kl", 2),
        (
            f"env=pendulum policy=gru algo.sequence_steps=2 {LATENCY} latency.obs.noise=0.1",
            1,
        ),
        (f"{gym('Spaces')} +env.kwargs.observations=mixed +env.kwargs.actions=nested", 1),
        (f"algo=ars env=acrobot policy=mlp {LATENCY} +randomize.gravity=0.9..1.1", 1),
    ],
)
def test_compiled_and_eager_steps_agree(overrides, threads):
    assert_steps_agree(overrides, threads, "native")


@pytest.mark.parametrize(
    "overrides", [f"env=pendulum optim=lamb {LATENCY}", "algo=ars env=cartpole algo.momentum=0.5"]
)
def test_fused_and_eager_steps_agree(overrides):
    assert_steps_agree(overrides, 1, "fused")


def assert_steps_agree(overrides, threads, backend):
    compared = []

    def compare(step):
        written = [tensor for lane in step.lanes for tensor in record(lane).written]
        with undoing(written) as before:
            step.run_eagerly()
            expected = [tensor.clone() for tensor in written]
        with undoing(written):
            step.run(1)
            assert not all(map(torch.equal, written, before))
            torch.testing.assert_close(written, expected, atol=2e-5, rtol=1e-4)
        compared.append(step)

    with algorithm_of(overrides) as algorithm:
        fast = compile_steps(algorithm.engine_steps, threads, 1, print, backend)
        algorithm.iterate(0)()
        watching_each_step(algorithm, compare)
        algorithm.iterate(1)()
    assert fast.failure() is None and set(compared) == set(algorithm.engine_steps)


@pytest.mark.parametrize(
    "overrides", ["algo=ppo threads=2", "algo=ars optim=lamb", "algo=ars backend=fused"]
)
def test_a_compiled_run_resumes_exactly(train, overrides):
    whole = train(f"{overrides} compile=true")
    stopped = train_with_a_stop(f"{overrides} compile=true", after=2)
    assert cli(f"resume {stopped}").status == 0
    assert stopped.summary["engine"] == "compiled"
    assert_same_run(whole, stopped)


def test_operators_without_generated_code_run_between_the_kernels():
    def make():
        generator = torch.Generator().manual_seed(0)
        x, turns = torch.randn(6, 9, generator=generator), torch.randn(6, 3, 3, generator=generator)
        picks, order = torch.tensor([0, 0, 5]), torch.arange(9).flip(0)
        last_row = torch.arange(36.0).view(4, 9)[2:].detach()[-1]  # its base starts at an offset

        def step():
            ranked = x.sort(1).values.cumsum(1) + torch.tensor([3.0, 1, 4, 1, 5, 9, 2, 6, 5])
            turn = torch.complex(x, ranked)
            ranked = ranked + 0.01 * (turn.conj() * turn).real + 0.1 * turn.conj().imag + last_row
            ranked = ranked.sin()
            solved = torch.linalg.solve(turns, ranked[:, :3])
            precise = (ranked.double() @ ranked.double().T).float()
            turned = (turns.mT @ ranked.view(6, 3, 3)[:, :, :2]).flatten(1)
            x.copy_((torch.cat([solved, turned], 1) + precise @ x[:, order]).sin())
            x.index_put_((picks,), x[:3] * 0.5, accumulate=True)

        return x, Step(step)

    (expected, eager), (x, compiled) = make(), make()
    compile_steps([compiled], 1, 1, print)
    for _ in range(2):
        eager.run(1)
        compiled.run(1)
        torch.testing.assert_close(x, expected, atol=1e-3, rtol=0)
        x.copy_(expected)


def test_a_failure_in_a_lane_is_an_error_and_not_a_crash():
    table, places = torch.arange(4.0), [torch.tensor([1]), torch.tensor([2])]
    sums = [torch.zeros(1), torch.zeros(1)]
    step = Step(*(lambda i=i: sums[i].add_(table[places[i]]) for i in range(2)))
    compile_steps([step], 2, 1, print)
    step.run(3)
    assert torch.cat(sums).tolist() == [3, 6]
    places[1].fill_(4)
    with pytest.raises(RuntimeError, match="out of bounds"):
        step.run(1)


def test_a_signal_is_handled_in_the_middle_of_many_repeats():
    count = torch.zeros(1, dtype=torch.long)
    step = Step(lambda: count.add_(1))
    compile_steps([step], 1, 1, print)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            step.run(10**11)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert 0 < count < 10**11


def test_concurrent_runs_build_once_and_agree(tmp_path):
    env = os.environ | {"RLRUN_CACHE_DIR": str(tmp_path / "cache")}
    line = f"train algo=ars {TINY['ars']} compile=true hydra.run.dir="
    results = [*map(finish, [start(line + name, env=env) for name in "ab"])]
    assert [result.status for result in results] == [0, 0], results
    assert_same_run("a", "b")
    assert len(list(Path("cache").glob("*/*.so"))) == 4  # a generation's steps
    assert "Compiling" not in finish(start(line + "c", env=env)).out


def test_a_damaged_library_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_DIR", str(tmp_path))
    count, lines = torch.zeros(3), []
    for damages in (False, True, False):
        step = Step(lambda: count.add_(1))
        compile_steps([step], 1, 1, lines.append)
        step.run(1)
        if damages:
            (library,) = tmp_path.glob("*/*.so")
            start_of_file = library.read_bytes()[:999]
            library.unlink()  # it is loaded, so it must not be changed in place
            library.write_bytes(start_of_file)
    assert count.tolist() == [3, 3, 3]
    assert lines == 2 * [lines[0], "Compiled 1 of 2 parts", "Compiled 2 of 2 parts"]


@pytest.mark.parametrize(
    "overrides",
    [
        f"{everyday('Stairs', None)} +env.ramp.wind=0..1",
        f"{everyday('Reach', None)} +env.draw.wind=0..1 algo=ars steps=96",
        f"{everyday('Chairs', None)} latency.action.lag=1",
    ],
)
def test_reports_curricula_and_masks_compile(train, overrides):
    compiled, eager = (train(f"{overrides} compile={choice}") for choice in (True, False))
    assert compiled.config.backend == "native"
    for ours, theirs in zip(*map(metrics_without_clocks, (compiled, eager)), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-2, abs=1e-3, nan_ok=True)
