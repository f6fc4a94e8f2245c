"""`make test-gpu` runs these. They skip without a GPU."""

import pytest
import torch

import rlrun
from harness import assert_same_run, cli, gym, weights_of
from interruptions import train_with_a_stop

pytestmark = pytest.mark.gpu

VARIANTS = [
    "env=cartpole",
    "env=pendulum optim=lamb schedule=adaptive_kl latency.obs.lag=10..90ms algo.target_kl=0.1",
    "policy=gru",
    "algo=ars",
    f"{gym('Spaces')} +env.kwargs.observations=nested",
]


@pytest.mark.parametrize("overrides", VARIANTS)
def test_a_graph_trains_as_eager_code_does(train, overrides):
    eager, graph = (train(f"{overrides} device=cuda compile={flag}") for flag in ("false", "true"))
    assert (eager.summary["engine"], graph.summary["engine"]) == ("eager", "cuda_graph")
    torch.testing.assert_close(weights_of(graph), weights_of(eager), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_it_solves_cartpole(algo):
    assert rlrun.train(f"algo={algo} env=cartpole device=cuda").summary["return_mean"] >= 475


@pytest.mark.parametrize("overrides", VARIANTS)
def test_a_resume_is_exact(train, overrides):
    stopped = train_with_a_stop(f"{overrides} device=cuda compile=true", after=2)
    assert cli(f"resume {stopped}").status == 0
    assert_same_run(train(f"{overrides} device=cuda compile=true"), stopped)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(first, second):
    run = train_with_a_stop(f"device={first} latency.obs.lag=1", after=2)
    result = cli(f"resume {run} device={second}")
    assert "no longer bit-exact" in result.out
    assert (run.summary["status"], run.config.device) == ("finished", second)
    assert rlrun.load_policy(run)([0.0, 0.0]).shape == (1,)
