import signal
from pathlib import Path

import psutil
import pytest

from harness import TINY, assert_same_run, finish, folder_contents, shell, start, task, wait_until
from rlrun.launch.jobs import Manifest, folder_name, jobs_to_resume
from rlrun.runs.folder import Run, find_runs

SWEEP = f"train {TINY['ppo']} -m hydra.sweep.dir=sweep"


def names(folder="sweep"):
    return [run.path.name for run in find_runs(Path(folder))]


def test_a_sweep_names_its_jobs_skips_finished_ones_and_takes_added_seeds(train):
    first = shell(f"{SWEEP} optim=adamw,lamb")
    assert first.status == 0, first.err
    assert names() == ["optim=adamw,seed=0", "optim=lamb,seed=0"]
    assert_same_run("sweep/optim=lamb,seed=0", train("optim=lamb"))
    before = folder_contents("sweep/optim=lamb,seed=0")
    second = shell(f"{SWEEP} optim=lamb seed=0,1")
    assert "1 of the 2 jobs are finished already" in second.out and len(names()) == 3
    assert folder_contents("sweep/optim=lamb,seed=0") == before
    assert f"{Run(Path('sweep/seed=1')).summary['return_mean']:.1f}" in second.out
    refused = shell(f"{SWEEP} optim=adamw,lamb steps=64")
    assert refused.status == 2 and "another config" in refused.err


def test_one_failed_job_does_not_stop_the_others():
    result = shell(f"{SWEEP} {task('Breaks')} +env.kwargs.at=5,999")
    assert result.status == 1 and "Env 3 returned nan" in result.out
    assert [run.summary["status"] for run in find_runs(Path("sweep"))] == ["failed", "finished"]


def test_a_job_that_only_the_environment_can_refuse_stops_the_sweep_before_it_starts():
    result = shell(f"{SWEEP} policy=mlp,cnn")
    assert result.status == 2 and "policy=cnn needs an image" in result.err
    assert not Path("sweep").exists()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_sweep_that_is_cut_short_resumes_to_the_same_results(train, number, status):
    process = start(f"{SWEEP} seed=0,1,2 steps=5120 checkpoint.every_seconds=0.1")
    wait_until(lambda: list(Path("sweep").glob("*/checkpoints/last.pt")))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert finish(process).status == status
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 20)
    assert not all(Run(Path(f"sweep/seed={seed}")).is_finished for seed in range(3))
    assert shell("resume sweep").status == 0
    for seed in (0, 2):
        assert_same_run(f"sweep/seed={seed}", train(f"seed={seed} steps=5120"))


@pytest.mark.slow
def test_a_ready_experiment_runs():
    assert (
        shell(f"train {TINY['ppo']} +experiment=latency seed=0 hydra.sweep.dir=sweep").status == 0
    )
    assert names() == [f"latency.obs.lag={lag},seed=0" for lag in ("0", "0..4", "4")]


def test_folder_names_stay_inside_the_sweep_and_apart():
    settings = ["a=../x", "a=.._x", "a=..:x", "a=" + "x" * 300, "a=" + "x" * 301]
    found = {folder_name([setting]) for setting in settings}
    assert len(found) == 5 and all("/" not in name and len(name) < 200 for name in found)


def test_an_extension_outlasts_a_stop_and_later_seeds_can_join_at_the_new_length():
    assert shell(f"{SWEEP} seed=0,1 steps=64").status == 0
    # As if `rlrun resume sweep steps=128` had been stopped before its first job.
    Manifest.read(Path("sweep")).record(jobs_to_resume(Path("sweep"), {"steps": 128}))
    assert shell("resume sweep").status == 0
    assert "2 of the 3 jobs are finished" in shell(f"{SWEEP} seed=0,1,2 steps=128").out
    assert [run.summary["steps"] for run in find_runs(Path("sweep"))] == [128] * 3
    assert not any(job.has_work for job in jobs_to_resume(Path("sweep"), {"steps": 100}))
