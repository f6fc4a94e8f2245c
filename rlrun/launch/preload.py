"""Starts the process that a sweep's jobs are forked from."""

import multiprocessing
import os
import signal
from multiprocessing import forkserver

from rlrun.errors import UsageError


def start_job_server() -> None:
    """The server imports torch once for all jobs, while the caller checks the grid."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UsageError("torchrun is for a single run. Start a sweep or a search without it.")
    multiprocessing.set_forkserver_preload(["rlrun.launch.pool", "gymnasium"])
    # The server inherits this, so a Ctrl-C during its imports prints no traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
