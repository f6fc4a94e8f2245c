"""Worker processes that each step several Gymnasium environments in shared memory.

Gymnasium's own AsyncVectorEnv spends a process on every env, and cannot tell when one hangs.
"""

import contextlib
import itertools
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import IO, Any

import cloudpickle

from rlrun.core.reports import Totals
from rlrun.core.signals import JOB_SIGNALS, blocking_signals
from rlrun.errors import RunError
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym.journal import Round
from rlrun.sim.gym.member import GymSetup
from rlrun.sim.hangs import HANG_SIGNAL, LOOKS_PER_TIMEOUT, silence

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_SECONDS_TO_CLOSE = 2.0
_SECONDS_TO_START = 300.0


class GymPool:
    """Offers the methods of a `GymGroup`, and runs each in all workers at once."""

    def __init__(self, setup: GymSetup, workers: int, timeout: float) -> None:
        self._timeout = timeout
        self._workers: list[_Worker] = []
        shape = (setup.observations, setup.actions, setup.size)
        bounds = [setup.size * index // workers for index in range(workers + 1)]
        try:
            with _nameless_file() as file:
                file.truncate(Exchange(*shape).nbytes)
                self.exchange = Exchange(*shape, mmap.mmap(file.fileno(), 0))
                for index, envs in enumerate(itertools.starmap(range, itertools.pairwise(bounds))):
                    # A worker inherits the block, and lifts it once it has its own handlers.
                    with blocking_signals(JOB_SIGNALS):
                        self._workers.append(_Worker(index, envs, file.fileno(), self.exchange))
            for worker in self._workers:
                worker.request("load", sys.path, setup.make.module, cloudpickle.dumps(setup))
            for worker in self._workers:
                worker.reply(max(timeout, _SECONDS_TO_START))
                worker.request("open", worker.envs)
            for worker in self._workers:
                worker.reply(timeout)
        except BaseException:
            self.close()
            raise

    def reset(self) -> None:
        self._call("reset")

    def step(self) -> None:
        self._call("step")

    def discard(self) -> None:
        self._call("discard")

    def take_reports(self) -> list[Totals]:
        return self._gather("take_reports")

    def save(self) -> list[dict[str, Any]]:
        return self._gather("save")

    def restore(self, states: Sequence[dict[str, str]]) -> None:
        self._call("restore", states)

    def replay(self, rounds: Sequence[Round], progress: Sequence[Sequence[float]]) -> list[str]:
        return self._gather("replay", rounds, progress)

    def unrestored(self, saved: Sequence[dict[str, Any]]) -> list[str]:
        return self._gather("unrestored", saved)

    def render(self) -> list[Any]:
        return self._gather("render")

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        while self._workers:
            self._workers.pop().end(deadline)

    def _call(self, method: str, *arguments: Any) -> list[Any]:
        for worker in self._workers:
            worker.request(method, *arguments)
        return [worker.reply(self._timeout) for worker in self._workers]

    def _gather(self, method: str, *arguments: Any) -> list[Any]:
        return list(itertools.chain.from_iterable(self._call(method, *arguments)))


def _nameless_file() -> IO[bytes]:
    """Memory with no name in any folder, so that nothing is left however the processes end."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("rlrun"), "r+b")
    return tempfile.TemporaryFile()


class _Worker:
    def __init__(self, index: int, envs: range, memory_file: int, exchange: Exchange) -> None:
        self.envs = envs
        self._name = f"Worker {index} (envs {envs.start} to {envs.stop - 1})"
        self._exchange = exchange
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        files = (theirs.fileno(), memory_file, lifeline)
        # Not multiprocessing: its workers would import the user's main script, and torch.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.sim.gym.worker", *map(str, files)],
            env=os.environ | _ONE_THREAD,
            stdin=subprocess.DEVNULL,
            stdout=2,  # what an env prints must not land in the output of --json
            pass_fds=files,
            process_group=0,
        )
        theirs.close()
        os.close(lifeline)
        self.connection = Connection(ours.detach())
        self._poller = select.poll()
        self._poller.register(self.connection, select.POLLIN)

    def request(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `reply` reports a worker that has died
            self.connection.send((method, arguments))

    def reply(self, timeout: float) -> Any:
        progress, quiet = None, 0
        while not self._poller.poll(1000 * timeout / LOOKS_PER_TIMEOUT):
            # A long call, such as a replay, is not a hang as long as it gets on.
            before, progress = progress, self._exchange.activity(self.envs)
            quiet = quiet + 1 if progress == before else 1
            if quiet >= LOOKS_PER_TIMEOUT:
                self._process.send_signal(HANG_SIGNAL)  # prints where it is stuck
                raise RunError(f"{self._name} hung{self._place()}: {silence(timeout)}.")
        try:
            failure, result = self.connection.recv()
        except (EOFError, ConnectionError):
            raise RunError(f"{self._name} {self._cause_of_death()}{self._place()}.") from None
        if failure:
            raise RunError(f"{self._name}: {failure}")
        return result

    def end(self, deadline: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline - time.monotonic()))
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its envs started
        self._process.wait()
        os.close(self._lifeline)

    def _place(self) -> str:
        return next((f" in env {env}" for env in self.envs if self._exchange.busy[env]), "")

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"was killed by {signal.Signals(-status).name}"
        return f"exited with status {status}"
