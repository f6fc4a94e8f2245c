"""Real processes, joined by torch.distributed."""

import os
import socket
from pathlib import Path

import pytest
import torch

from harness import TINY, assert_same_run, cli, finish, start, wait_until, weights_of
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.runs.folder import Run

pytestmark = pytest.mark.slow

BY_RANK = """
import os, toy_tasks
class ByRank(toy_tasks.Clock):
    def observe(self, state):
        return 0 * super().observe(state) + 10 * int(os.environ["RANK"])
"""


def start_ranks(line):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    return [start(line, env=os.environ | ranks | loopback | {"RANK": rank}) for rank in "01"]


def run_ranks(line):
    results = [*map(finish, start_ranks(line))]
    assert [result.status for result in results] == [0, 0], results
    assert results[1].out == ""


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_ranks_share_one_normalizer_that_counts_each_sample_once(algo):
    Path("by_rank.py").write_text(BY_RANK)
    run_ranks(
        f"train algo={algo} {TINY[algo]} env=task "
        "env.target=by_rank:ByRank steps=320 hydra.run.dir=run"
    )
    run_ranks("resume run steps=640")
    statistics = weights_of("run")
    assert [statistics[key].item() for key in ("count", "mean", "variance")] == pytest.approx(
        [640, 5, 25]
    )
    assert "must go on with as many" in cli("resume run steps=999").err


@pytest.mark.parametrize(
    "settings",
    [
        f"{TINY['ppo']} schedule=adaptive_kl algo.target_kl=0.01 steps=12800",
        f"algo=ars {TINY['ars']} steps=12000",
    ],
)
def test_a_dead_rank_ends_the_job_and_the_resume_is_exact(settings):
    line = f"train {settings} checkpoint.every_seconds=0.2 hydra.run.dir="
    run_ranks(line + "whole")
    leader, other = start_ranks(line + "cut")
    wait_until(Path("cut/checkpoints/last.pt").exists)
    other.kill()
    result = finish(leader, 60)
    finish(other)
    assert result.status == 1 and "lost contact" in result.err
    run_ranks("resume cut")
    assert_same_run("whole", "cut")
    first, second = load_checkpoint("cut", "last").checkpoint["ranks"]
    torch.testing.assert_close(first["policy.weights"], second["policy.weights"], rtol=0, atol=0)


def test_a_signal_to_one_rank_stops_them_all():
    ranks = start_ranks(f"train {TINY['ppo']} steps=1e8 log_every=0 hydra.run.dir=run")
    wait_until(lambda: Run(Path("run")).metrics)
    ranks[1].terminate()
    assert [finish(rank).status for rank in ranks] == [143, 143]
    assert Run(Path("run")).summary["status"] == "interrupted"


def test_compiled_ranks_with_lanes_learn_what_eager_ranks_do():
    for compiles in ("true", "false"):
        run_ranks(f"train {TINY['ppo']} threads=2 compile={compiles} hydra.run.dir=run_{compiles}")
    assert Run(Path("run_true")).summary["engine"] == "compiled"
    torch.testing.assert_close(
        weights_of("run_true"), weights_of("run_false"), atol=1e-3, rtol=1e-3
    )
