import json
import signal
import time
from pathlib import Path

import psutil
import pytest

from harness import (
    TINY,
    assert_same_run,
    cli,
    finish,
    folder_contents,
    shell,
    start,
    task,
    wait_until,
)
from rlrun.config.compose import compose
from rlrun.launch.command_line import CommandLine
from rlrun.launch.discovery import jobs_to_resume
from rlrun.launch.grid import expand
from rlrun.launch.jobs import MANIFEST, Job, Manifest, folder_name
from rlrun.runs.folder import Run, find_runs
from rlrun.terminal import progress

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


def grid_of(line):
    return expand(CommandLine.parse(["-m", *line.split()]), Path("sweep"))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("algo.gae_lambda=0.5,7,0.9 algo.epochs=range(1,3001)", "algo.gae_lambda=7 must be"),
        ("algo.epochs=range(4000,-1,-1) seed=1,2", "algo.epochs=0 must be"),
    ],
)
def test_a_wrong_value_in_a_large_grid_is_refused_at_once(grid, message):
    started = time.process_time()
    with pytest.raises(ValueError, match=message):
        grid_of(grid)
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    "grid",
    [
        "algo=ars latency.obs.lag=0,3,4 optim.lr=0.1,null seed=1,2",
        "policy.hidden=[4,4],[2] +env.kwargs.gain=1,[2],{a:1} algo.epochs=${seed} seed=3,4",
        "algo.gamma=0.1,0.2 algo.epochs=2,3 ++algo.gamma=0.5 latency.obs={lag:1}",
    ],
)
def test_each_job_gets_the_config_that_its_own_command_would(grid):
    jobs = grid_of(grid)
    assert len(jobs) > 1 and all(job.config == compose(job.overrides) for job in jobs)


def test_a_long_check_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_OF_SILENCE", 0)
    err = cli(f"{SWEEP} algo.epochs=1,2,3 policy=mlp,cnn").err
    assert "Checking the configs: 0/6" in err and "Checking the jobs: 0/6" in err


def test_resume_finds_linked_jobs_once_with_their_extensions(train):
    Path("sweep").mkdir()
    Manifest.read(Path("sweep")).record(grid_of(f"{TINY['ppo']} seed=0,1"))
    train(folder="sweep/seed=0")
    Manifest.read(Path("sweep")).record(jobs_to_resume(Path("sweep"), {"steps": 640}))
    Path("links").mkdir()
    for name, target in {"all": "../sweep", "first": "../sweep/seed=0", "loop": "."}.items():
        Path("links", name).symlink_to(target)
    for _ in range(2):  # the second time, two records name the job that has not started
        jobs = jobs_to_resume(Path("links"), {})
        assert [job.changes for job in jobs] == [{"steps": 640}] * 2
        Manifest.read(Path("links")).record(jobs)


def test_a_sweep_of_format_1_keeps_its_jobs():
    (job,) = grid_of("algo.epochs=3")
    old = {key: x for key, x in job.config.plain().items() if key not in ("backend", "precision")}
    Path("sweep").mkdir()
    requests = {"as named then": old | {"episode_cap": 10_000}}
    Path("sweep", MANIFEST).write_text(json.dumps({"requests": requests}))
    assert [job.folder.name for job in grid_of("algo.epochs=3")] == ["as named then"]


def process_of(job, parent):
    """The process that is training in the folder `job`."""
    (found,) = [
        child
        for child in psutil.Process(parent.pid).children(recursive=True)
        if child.status() != "zombie"
        and any(file.path.endswith(f"{job}/metrics.jsonl") for file in child.open_files())
    ]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_is_stopped_from_outside_goes_on_from_its_checkpoint(train, number):
    process = start(f"{SWEEP} seed=0,1 steps=5120 checkpoint.every_seconds=0.1")
    wait_until(Path("sweep/seed=0/checkpoints/last.pt").exists)
    process_of("seed=0", process).send_signal(number)
    result = finish(process)
    assert result.status == 0 and "seed=0: Resuming from step" in result.out, result
    assert_same_run("sweep/seed=0", train("steps=5120"))


@pytest.mark.slow
def test_a_job_that_is_killed_with_its_fork_server_goes_on():
    process = start(f"{SWEEP} seed=0 steps=5120 checkpoint.every_seconds=0.1")
    wait_until(Path("sweep/seed=0/checkpoints/last.pt").exists)
    job = process_of("seed=0", process)
    job.parent().kill()
    job.kill()
    result = finish(process)
    assert result.status == 0 and "seed=0: Resuming from step" in result.out, result


@pytest.mark.slow
def test_a_job_that_is_always_killed_ends_as_interrupted_and_one_that_crashes_as_failed():
    Path("doomed.py").write_text(DOOMED)
    result = shell(f"{SWEEP} env=task env.target=doomed:Doomed +env.kwargs.number=9,11")
    assert result.status == 1 and result.out.count("Starting it again") == 3
    assert "=9,seed=0 interrupted" in result.out and "=11,seed=0 failed" in result.out


DOOMED = """
import multiprocessing, signal
from toy_tasks import Clock

class Doomed(Clock):
    def __init__(self, number):
        super().__init__()
        if multiprocessing.parent_process():
            signal.raise_signal(number)
"""


def test_the_first_command_finishes_an_extension_that_was_stopped():
    line = f"train -m {TINY['ppo']} steps=64 seed=0,1 hydra.sweep.dir=sweep"
    assert cli(line).status == 0
    Manifest.read(Path("sweep")).record([Job(Path("sweep/seed=1"), changes={"steps": 128})])
    assert cli(line).status == 0
    assert [Run(Path(f"sweep/seed={seed}")).summary["steps"] for seed in (0, 1)] == [64, 128]


def test_a_sweep_outlives_the_reader_of_its_output():
    process = start(f"train -m {TINY['ppo']} steps=64 seed=0,1,2 hydra.sweep.dir=sweep")
    process.stdout.close()
    assert process.wait(120) == 0 and Run(Path("sweep/seed=2")).is_finished
    process.stderr.close()
