"""`make test-gpu` runs these. They skip without a GPU."""

import pytest
import torch

import rlrun
from harness import assert_same_run, cli, gym, task, weights_of
from interruptions import train_with_a_stop
from rlrun.errors import RunError

pytestmark = pytest.mark.gpu

VARIANTS = [
    "env=cartpole",
    "env=pendulum optim=lamb schedule=adaptive_kl latency.obs.lag=10..90ms algo.target_kl=0.1",
    "policy=gru",
    "algo=ars",
    f"{gym('Spaces')} +env.kwargs.observations=nested",
]


IMAGES = f"{gym('Dot')} policy=cnn"


@pytest.mark.parametrize("backend", ["fused", "graph"])
@pytest.mark.parametrize("overrides", VARIANTS)
def test_a_graph_trains_as_eager_code_does(train, overrides, backend):
    settings = f"{overrides} device=cuda precision=float32"
    eager, graph = train(settings), train(f"{settings} compile=true backend={backend}")
    assert (eager.summary["engine"], graph.summary["engine"]) == ("eager", "cuda_graph")
    assert graph.config.backend == backend
    torch.testing.assert_close(weights_of(graph), weights_of(eager), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "overrides", ["env=cartpole", "env=cartpole precision=bfloat16", "algo=ars"]
)
def test_the_fused_path_solves_its_task(overrides):
    run = rlrun.train(f"{overrides} device=cuda backend=fused")
    assert run.config.backend == "fused" and run.summary["return_mean"] >= 475
    assert cli(f"eval {run} --json").json()["return_mean"] == run.summary["return_mean"]


@pytest.mark.parametrize("overrides", [*VARIANTS, IMAGES, f"{IMAGES} precision=bfloat16"])
def test_a_resume_is_exact(train, overrides):
    stopped = train_with_a_stop(f"{overrides} device=cuda compile=true", after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(train(f"{overrides} device=cuda compile=true"), stopped)


def test_a_task_that_makes_a_tensor_in_its_step_is_captured(train):
    run = train(f"{task('Literal')} device=cuda compile=true backend=graph")
    assert (run.config.backend, run.summary["return_mean"]) == ("graph", 15)


def test_a_full_gpu_names_what_to_lower(train):
    torch.cuda.set_per_process_memory_fraction(1e-3)
    try:
        with pytest.raises(RunError, match=r"Lower algo.num_envs"):
            train("device=cuda compile=true algo.num_envs=500000 steps=1")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(first, second):
    run = train_with_a_stop(f"device={first} latency.obs.lag=1", after=2)
    result = cli(f"resume {run} device={second}")
    assert "no longer bit-exact" in result.out
    assert (run.summary["status"], run.config.device) == ("finished", second)
    assert rlrun.load_policy(run)([0.0, 0.0]).shape == (1,)
