import os
from pathlib import Path

import pytest
import torch

from harness import TINY, algorithm_of, assert_same_run, cli, finish, gym, rewind, start
from interruptions import train_with_a_stop
from rlrun.engine import Step, compile_steps, record

pytestmark = pytest.mark.slow

LATENCY = "latency.obs.lag=10..90ms latency.obs.hold_prob=0.5 latency.action.lag=0..2"


@pytest.mark.parametrize(
    ("overrides", "threads"),
    [
        ("env=cartpole algo.num_envs=256 optim=lamb schedule=adaptive_kl algo.target_kl=1", 2),
        (f"env=pendulum policy=gru algo.sequence_steps=2 {LATENCY} latency.obs.noise=0.1", 1),
        (f"{gym('Spaces')} +env.kwargs.observations=mixed +env.kwargs.actions=nested", 1),
        (f"algo=ars env=acrobot policy=mlp {LATENCY} +randomize.gravity=0.9..1.1", 1),
    ],
)
def test_compiled_and_eager_steps_agree(overrides, threads):
    with algorithm_of(overrides) as algorithm:
        compile_steps(algorithm.engine_steps, threads, lambda: None)
        algorithm.iterate(0, 0)
        rewind(algorithm)
        for step in algorithm.engine_steps:
            tensors = record(step.function).tensors
            before = [tensor.clone() for tensor in tensors]
            step.function()
            expected = [tensor.clone() for tensor in tensors]
            torch._foreach_copy_(tensors, before)
            step.run()
            assert not all(map(torch.equal, tensors, before))
            torch.testing.assert_close(tensors, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("overrides", ["algo=ppo", "algo=ars optim=lamb"])
def test_a_compiled_run_resumes_exactly(train, overrides):
    whole = train(f"{overrides} compile=true")
    stopped = train_with_a_stop(f"{overrides} compile=true", after=2)
    assert cli(f"resume {stopped}").status == 0
    assert stopped.summary["engine"] == "compiled"
    assert_same_run(whole, stopped)


def test_concurrent_runs_build_once_and_agree(tmp_path):
    env = os.environ | {"RLRUN_CACHE_DIR": str(tmp_path / "cache")}
    line = f"train algo=ars {TINY['ars']} compile=true hydra.run.dir="
    results = [*map(finish, [start(line + name, env=env) for name in "ab"])]
    assert [result.status for result in results] == [0, 0], results
    assert_same_run("a", "b")
    assert len(list(Path("cache").glob("*/*.so"))) == 1
    assert "Compiling" not in finish(start(line + "c", env=env)).out


def test_a_damaged_library_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("RLRUN_CACHE_DIR", str(tmp_path))
    count, builds = torch.zeros(3), []
    for damages in (False, True, False):
        step = Step(lambda: count.add_(1))
        compile_steps([step], 1, lambda: builds.append(1))
        step.run()
        if damages:
            (library,) = tmp_path.glob("*/*.so")
            start_of_file = library.read_bytes()[:999]
            library.unlink()  # it is loaded, so it must not be changed in place
            library.write_bytes(start_of_file)
    assert (count.tolist(), len(builds)) == ([3, 3, 3], 2)
