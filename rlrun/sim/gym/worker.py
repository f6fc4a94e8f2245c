"""The main program of a worker process: one `GymGroup`, driven over a socket."""

import contextlib
import faulthandler
import mmap
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

from rlrun.core.signals import outlive_job_signals
from rlrun.errors import describe
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym.factory import unpickle_user_code
from rlrun.sim.gym.group import GymGroup
from rlrun.sim.gym.member import GymSetup
from rlrun.sim.hangs import HANG_SIGNAL


class _Opener:
    """Answers the first two requests. Importing is separate, since it has a longer time limit."""

    def __init__(self, memory_file: int) -> None:
        self._memory_file = memory_file
        self.group: GymGroup | None = None

    def load(self, path: list[str], module: str, pickled: bytes) -> None:
        self._setup: GymSetup = unpickle_user_code(path, module, pickled)
        self._setup.make.load()

    def open(self, indices: range) -> None:
        setup, memory = self._setup, mmap.mmap(self._memory_file, 0)
        exchange = Exchange(setup.observations, setup.actions, setup.size, memory)
        self.group = GymGroup(setup, indices, exchange)


def serve(connection: Connection, memory_file: int) -> None:
    """Answer each (method, arguments) with (error message, result), until the socket closes."""
    opener = _Opener(memory_file)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = connection.recv()
            try:
                result = getattr(opener.group or opener, method)(*arguments)
            except Exception as error:
                connection.send((describe(error), None))
            else:
                connection.send((None, result))
    if opener.group:
        opener.group.close()


def _end_with_parent(lifeline: int) -> None:
    """The pipe closes however the parent ends, and this thread sees it even if an env hangs."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    socket_file, memory_file, lifeline = map(int, sys.argv[1:])
    outlive_job_signals()
    faulthandler.enable()
    faulthandler.register(HANG_SIGNAL, all_threads=False)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    serve(Connection(socket_file), memory_file)
