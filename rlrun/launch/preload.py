"""Starts the process that a sweep's jobs are forked from."""

import multiprocessing
from multiprocessing import forkserver


def start_job_server() -> None:
    """It imports torch once for all jobs. Started early, it does so while the grid is checked."""
    multiprocessing.set_forkserver_preload(["rlrun.launch.pool", "gymnasium"])
    forkserver.ensure_running()
