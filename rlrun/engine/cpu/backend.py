"""The native backend: steps as CPU libraries, which are built once and kept on disk."""

import contextlib
import pickle
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from rlrun.engine import cache
from rlrun.engine.checking import Built, Recorded
from rlrun.engine.cpu.binding import bind
from rlrun.engine.cpu.builder import BuildRequest, build_libraries
from rlrun.engine.recording import Program
from rlrun.engine.step import Runner


def native_steps(
    steps: Sequence[Recorded], threads: int, cores: int, report: Callable[[str], None]
) -> list[Built]:
    entries = [cache.use_entry(*_job(step, threads)) for step in steps]
    pairs = list(zip(entries, steps, strict=True))
    if missing := {entry: step for entry, step in pairs if not cache.find_intact(entry)}:
        report("Compiling, which is needed only once")
        with cache.building(missing):
            # Another run may have built some while this one waited.
            missing = {key: step for key, step in missing.items() if not cache.find_intact(key)}
            if missing:
                _fill(missing, threads, cores, report)
    return [
        Built(_load(cache.find_intact(entry), step), entry, was_cached=entry not in missing)
        for entry, step in pairs
    ]


def _job(step: Recorded, threads: int) -> tuple[Program, int]:
    """The program, and its threads. A lane has one to itself."""
    return step.lanes[0].program, threads if len(step.lanes) == 1 else 1


def _fill(
    missing: dict[Path, Recorded], threads: int, cores: int, report: Callable[[str], None]
) -> None:
    with contextlib.ExitStack() as stack:
        requests = []
        for entry, step in missing.items():
            for abandoned in entry.glob("scratch*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory("", "scratch", entry)))
            requests.append(
                BuildRequest(f"step_{entry.name}", *_job(step, threads), scratch / "step.so")
            )
        build_libraries(requests, cores, report)
        for request, (entry, step) in zip(requests, missing.items(), strict=True):
            step.require_agreement(_load(request.library, step))
            cache.store(request.library, entry)


def _load(library: Path | None, step: Recorded) -> Runner:
    if library is None:
        raise FileNotFoundError("its library was removed from the cache")
    schedule = pickle.loads(cache.schedule_of(library).read_bytes())
    return bind(library, schedule, [lane.tensors for lane in step.lanes])
