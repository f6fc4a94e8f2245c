"""A hang is named, and a stop from outside is never the env's failure."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from harness import TINY, Driver, cli, shell
from rlrun.errors import RunError
from rlrun.runs.folder import Run
from tricky import tricky

SAVING = "checkpoint.every_seconds=0 steps=640"


@pytest.mark.parametrize(
    ("where", "at", "more", "message"),
    [
        ("step", 100, "", "Env 0 hung in a step"),
        ("reset", 15, "", "Env 0 hung in a reset"),
        ("make", 1, "", "hung while it was made"),
        ("step", 2, "", "hung while it was tried"),
        ("step", 100, "+env.kwargs.length=200 steps=64", "Env 0 hung in a step, 99 steps"),
    ],
)
def test_a_hang_in_this_process_is_named(train, where, at, more, message):
    env = tricky("Fragile", "auto", deed="retry", where=where, at=at)
    with pytest.raises(RunError, match=rf"{message}.*env.timeout=0.3 s \(at .*tricky_envs"):
        train(f"{env} env.timeout=0.3 {SAVING} {more}", folder="run")
    if at == 100 and not more:
        assert Run(Path("run")).summary["steps"] == 384


def test_a_hang_while_the_env_is_timed_is_named():
    env = tricky("Fragile", "auto", deed="retry", at=2)
    with pytest.raises(RunError, match="hung while it was timed"):
        Driver(f"{env} env.timeout=0.3", size=2, cores=2)


def test_a_hang_is_named_outside_the_main_thread_too(train):
    env = tricky("Fragile", deed="spin")
    with ThreadPoolExecutor(1) as pool, pytest.raises(RunError, match="Env 0 hung in a step"):
        pool.submit(train, f"{env} env.timeout=0.3 {SAVING}").result()


@pytest.mark.slow
def test_a_hang_in_native_code_ends_the_process():
    result = shell(
        f"train {TINY['ppo']} {tricky('Fragile', deed='deadlock')} env.timeout=1 {SAVING}"
    )
    assert result.status == 1 and "cannot be interrupted" in result.err


def test_a_stop_in_the_debugger_is_no_hang(train):
    env = f"{tricky('Fragile', deed='debug')} algo.num_envs=1 steps=128"
    assert train(f"{env} env.timeout=0.3").is_finished


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"])
def test_a_closed_terminal_or_a_schedulers_warning_saves_the_run(monkeypatch, name):
    monkeypatch.setenv("PREEMPT_BY", name)
    earlier = signal.signal(signal.Signals[name], signal.SIG_DFL)
    env = f"{tricky('Fragile', deed='preempt')} algo.num_envs=1"
    try:
        line = f"train {TINY['ppo']} {env} hydra.run.dir=run"
        assert cli(line).status == 128 + signal.Signals[name]
    finally:
        signal.signal(signal.Signals[name], earlier)
    assert Run(Path("run")).summary["steps"] == 112


def test_a_signal_that_is_ignored_stays_so(train, on_sigusr2):
    on_sigusr2(signal.SIG_IGN)
    assert train(f"{tricky('Fragile', deed='preempt')} steps=640").is_finished


def _leave(number, frame):
    del frame
    sys.exit(-1)


def _leave_once(*_):
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    sys.exit(-1)


@pytest.fixture
def on_sigusr2():
    earlier = signal.getsignal(signal.SIGUSR2)
    yield lambda handler: signal.signal(signal.SIGUSR2, handler)
    signal.signal(signal.SIGUSR2, earlier)


@pytest.mark.parametrize("handler", [_leave, _leave_once])
@pytest.mark.parametrize(("where", "at"), [("step", 100), ("step", 2), ("make", 1)])
def test_an_exit_from_a_signal_handler_is_a_stop(train, on_sigusr2, handler, where, at):
    on_sigusr2(handler)
    with pytest.raises(SystemExit):
        train(f"{tricky('Fragile', deed='preempt', where=where, at=at)} {SAVING}", folder="run")
    if at == 100:
        assert Run(Path("run")).summary["status"] == "interrupted"


def test_an_exit_while_the_env_is_timed_is_a_stop(on_sigusr2):
    on_sigusr2(_leave)
    with pytest.raises(SystemExit):
        Driver(tricky("Fragile", "auto", deed="preempt", at=2), size=2, cores=2)


def test_an_env_that_exits_by_itself_has_failed(train, on_sigusr2):
    on_sigusr2(_leave)
    with pytest.raises(RunError, match=r"failed in a step.*SystemExit"):
        train(f"{tricky('Fragile', deed='quit')} {SAVING}")


def test_workers_outlive_the_signals_of_a_whole_job():
    with Driver(tricky("Walk", workers=1), size=1) as driver:
        driver.reset()
        (worker,) = (p for p in psutil.Process().children() if "gym.worker" in "".join(p.cmdline()))
        for number in (signal.SIGUSR2, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP):
            worker.send_signal(number)
            assert driver.step().reward == 3
