"""The main program of a worker process: one `GymGroup`, driven over a socket."""

import contextlib
import faulthandler
import mmap
import os
import pickle
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from rlrun.errors import describe
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym_group import GymGroup


def serve(connection: Connection, memory_file: int) -> None:
    """Answer each (method, arguments) with (error message, result), until the socket closes."""
    group: GymGroup | None = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, arguments = connection.recv()
            try:
                if group is None:
                    group, result = _open_group(memory_file, *arguments), None
                else:
                    result = getattr(group, method)(*arguments)
            except Exception as error:
                connection.send((describe(error), None))
            else:
                connection.send((None, result))
    if group is not None:
        group.close()


def _open_group(memory_file: int, path: list[str], pickled: bytes, indices: Any) -> GymGroup:
    sys.path[:] = path  # before the setup is unpickled, which imports the user's modules
    setup = pickle.loads(pickled)
    memory = mmap.mmap(memory_file, 0)
    return GymGroup(setup, indices, Exchange(setup.observations, setup.actions, setup.size, memory))


def _end_with_parent(lifeline: int) -> None:
    """The pipe closes however the parent ends, and this thread sees it even if an env hangs."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    socket_file, memory_file, lifeline = map(int, sys.argv[1:])
    # A scheduler signals every process of a job, but the parent still needs us while it saves.
    signal.signal(signal.SIGTERM, lambda *_: None)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    serve(Connection(socket_file), memory_file)
