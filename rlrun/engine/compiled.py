"""Runs steps as native CPU libraries, which are built once and kept on disk."""

import pickle
from collections.abc import Callable, Sequence

from rlrun.engine.cache import cache_folder, cache_key, find_intact, schedule_of
from rlrun.engine.native import bind
from rlrun.engine.orders import CompileError, fill_entries
from rlrun.engine.recording import record
from rlrun.engine.step import Step


def compile_steps(
    steps: Sequence[Step], threads: int, cores: int, report: Callable[[str], None]
) -> None:
    """Make each step run compiled code. Any building, on up to `cores`, is told to `report`."""
    recordings = [[record(lane) for lane in step.lanes] for step in steps]
    assert all(lane.program == lanes[0].program for lanes in recordings for lane in lanes)
    # A lane has one thread to itself.
    wanted = [(lanes[0].program, threads if len(lanes) == 1 else 1) for lanes in recordings]
    entries = [cache_folder() / cache_key(*each) for each in wanted]
    missing = {
        entry: each for entry, each in zip(entries, wanted, strict=True) if not find_intact(entry)
    }
    if missing:
        report("Compiling, which is needed only once")
        try:
            fill_entries(missing, cores, report)
        except OSError as error:
            raise CompileError(f"{error}; RLRUN_CACHE_DIR moves the cache") from error
    for step, entry, lanes in zip(steps, entries, recordings, strict=True):
        library = find_intact(entry)
        assert library
        schedule = pickle.loads(schedule_of(library).read_bytes())
        step.run = bind(library, schedule, [lane.tensors for lane in lanes])
