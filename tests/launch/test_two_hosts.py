import contextlib
import secrets
import shlex
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from harness import TINY, assert_same_run, finish, wait_until
from namespaces import two_hosts
from rlrun.runs.checkpoints import load_checkpoint
from rlrun.runs.folder import Run

pytestmark = pytest.mark.slow

RLRUN = (sys.executable, "-m", "rlrun")


def test_torchrun_trains_one_run_across_two_hosts():
    with two_hosts() as hosts:
        launchers = [
            host.start(
                *(
                    sys.executable,
                    "-m",
                    "torch.distributed.run",
                    "--nnodes=2",
                    f"--node-rank={rank}",
                ),
                *(f"--master-addr={hosts[0].address}", f"--local-addr={host.address}"),
                *("-m", "rlrun", "train", *TINY["ppo"].split(), "hydra.run.dir=run"),
                env={"GLOO_SOCKET_IFNAME": "cable"},
            )
            for rank, host in enumerate(hosts)
        ]
        results = [*map(finish, launchers)]
    assert [result.status for result in results] == [0, 0], results
    assert Run(Path("run")).summary["steps"] == 320
    assert len(load_checkpoint("run", "last").checkpoint["ranks"]) == 2


def runs_open_on(host):
    """Each run's folder, with the process that trains it."""
    runs = {}
    for pid in host.pids():
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            paths = [Path(file.path) for file in process.open_files()]
            runs |= {path.parent: process for path in paths if path.name == "metrics.jsonl"}
    return runs


def kill_the_host(host, run):
    host.kill_everything()


def terminate_the_process(host, run):
    runs_open_on(host)[run].terminate()


@contextlib.contextmanager
def ray_sweep(line):
    """Starts a head, a worker, and this sweep on them. Yields the sweep and the worker."""
    ray = Path(sys.executable).with_name("ray")
    quick_to_notice = {"RAY_health_check_period_ms": "500", "RAY_health_check_timeout_ms": "3000"}
    env = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    } | quick_to_notice
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as scratch, two_hosts() as (head, worker):
        address = f"{head.address}:6379"
        roles = {
            head: ("--head", "--include-dashboard=false", f"--temp-dir={scratch}"),
            worker: (f"--address={address}",),
        }
        for host, role in roles.items():
            options = (
                f"--node-ip-address={host.address}",
                "--num-cpus=1",
                "--object-store-memory=100000000",
            )
            started = finish(
                host.start(ray, "start", *role, *options, "--disable-usage-stats", env=env)
            )
            assert started.status == 0, started
        line = f"train {TINY['ppo']} {line} -m hydra.sweep.dir=sweep hydra/launcher=ray"
        where = (
            f"hydra.launcher.ray.init.address={address}",
            f"+hydra.launcher.ray.init._node_ip_address={head.address}",
        )
        yield head.start(*RLRUN, *shlex.split(line), *where, env=env), worker


@pytest.mark.parametrize("stop", [kill_the_host, terminate_the_process])
def test_no_run_is_lost_when_a_ray_worker_dies(train, stop):
    pytest.importorskip("ray")
    settings = "steps=25600 checkpoint.every_seconds=0.2"
    with ray_sweep(f"{settings} seed=0,1,2") as (sweep, worker):
        running = wait_until(lambda: sweep.poll() is not None or runs_open_on(worker))
        assert sweep.poll() is None, "".join(finish(sweep)[1:])
        (victim,) = running
        wait_until((victim / "checkpoints/last.pt").exists)
        stop(worker, victim)
        result = finish(sweep)
    assert result.status == 0, result
    assert all(Run(Path(f"sweep/seed={seed}")).is_finished for seed in range(3))
    assert len(Run(victim).meta["resumed"]) == 1
    assert_same_run(victim, train(f"{settings} {victim.name}"))


CRASHING = """
import signal, sys
from toy_tasks import Clock

class Crashing(Clock):
    def __init__(self, crashes):
        super().__init__()
        if crashes and "worker" in sys.argv[0]:
            signal.raise_signal(signal.SIGSEGV)
"""


def test_a_job_that_always_kills_its_ray_worker_does_not_end_the_others():
    pytest.importorskip("ray")
    Path("crashing.py").write_text(CRASHING)
    with ray_sweep("env=task env.target=crashing:Crashing +env.kwargs.crashes=1,0") as (sweep, _):
        result = finish(sweep)
    assert result.status == 1 and "started 4 times" in result.out, result
    assert Run(Path("sweep/env.kwargs.crashes=0,seed=0")).is_finished
