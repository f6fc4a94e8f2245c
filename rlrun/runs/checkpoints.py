"""Checkpoint files: written atomically, checked when read, and never able to run code.

`best.pt` holds the best policy. `last.pt` also holds all that a resume needs, and becomes
`step_N.pt` when a newer one takes its place.
"""

import io
import os
import pickle
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rlrun.core.files import partial_of, staged, write_atomically
from rlrun.errors import UsageError
from rlrun.runs.folder import CHECKPOINTS, Run

FORMAT = 2
BEST, LAST, ALL = "best", "last", "all"
_STEP_FILE = re.compile(r"step_(0|[1-9][0-9]*)\.pt")

Checkpoint = dict[str, Any]

_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Loaded(NamedTuple):
    path: Path
    checkpoint: Checkpoint


class NewerFormat(UsageError):
    """The file is intact, so it must not be skipped as a damaged one is."""


class NoCheckpoint(UsageError):
    """The checkpoint that was asked for is missing or damaged."""


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise NoCheckpoint(f"The checkpoint {path} cannot be read: {error.strerror}.") from None
    try:
        checkpoint = torch.load(_verified(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        checkpoint = None
    except _DAMAGE_ERRORS:
        raise NoCheckpoint(f"{path} is damaged, or is not a checkpoint.") from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("format_version"), int):
        raise NoCheckpoint(f"{path} is not an rlrun checkpoint.")
    if checkpoint["format_version"] > FORMAT:
        raise NewerFormat(
            f"{path} has checkpoint format {checkpoint['format_version']}, from a newer rlrun. "
            f"This one reads up to format {FORMAT}: upgrade it."
        )
    if not {"config", "policy", "step"} <= checkpoint.keys():
        raise NoCheckpoint(f"{path} is not an rlrun checkpoint.")
    return checkpoint


class Checkpoints:
    def __init__(self, run: Run) -> None:
        self.folder = run.path / CHECKPOINTS
        self.best, self.last = (self.folder / f"{name}.pt" for name in (BEST, LAST))
        self._last_step: int | None = None

    def newest_sound(self, note: Callable[[str], None]) -> Loaded | None:
        """The newest resumable checkpoint that is not damaged. Reading changes nothing."""
        skipped = []
        for path in self.resumable():
            try:
                checkpoint = read_checkpoint(path)
                if "ranks" not in checkpoint:
                    raise NoCheckpoint(f"{path} holds only a policy.")
            except NewerFormat:
                raise
            except UsageError as error:
                skipped.append(str(error))
                continue
            for problem in skipped:
                note(f"{problem} Taking the last good one, {path.name}.")
            return Loaded(path, checkpoint)
        if skipped:
            raise NoCheckpoint(
                f"{skipped[0]} There is no earlier one to take. To train again from step 0, "
                f"move {self.folder} away."
            )
        return None

    def go_on_from(self, loaded: Loaded) -> None:
        """Make this the last checkpoint, setting aside the damaged ones that are newer."""
        for newer in self.resumable():
            if newer == loaded.path:
                break
            newer.replace(newer.with_suffix(".damaged"))
        loaded.path.replace(self.last)
        self._last_step = loaded.checkpoint["step"]

    def save_best(self, checkpoint: Checkpoint) -> None:
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.best, _serialized(checkpoint))

    def save_last(self, checkpoint: Checkpoint, keep: int) -> None:
        self.folder.mkdir(exist_ok=True)
        with staged(self.last) as file:
            file.write(_serialized(checkpoint))
        if self._last_step not in (None, checkpoint["step"]):
            self.last.replace(self.folder / f"step_{self._last_step}.pt")
        partial_of(self.last).replace(self.last)
        self._last_step = checkpoint["step"]
        for old in list(self.resumable())[keep:]:
            old.unlink()

    def resumable(self) -> Iterator[Path]:
        """Newest first."""
        if self.last.exists():
            yield self.last
        named = (_STEP_FILE.fullmatch(path.name) for path in self.folder.glob("*.pt"))
        for step in sorted((int(match[1]) for match in named if match), reverse=True):
            yield self.folder / f"step_{step}.pt"


def load_checkpoint(
    source: str | os.PathLike[str],
    which: str | os.PathLike[str] = BEST,
    note: Callable[[str], None] = lambda _: None,
) -> Loaded:
    """The `best` or `last` checkpoint of the run at `source`, or a file named by either."""
    if Path(source).is_file():
        return _load(Path(source))
    checkpoints = Checkpoints(Run.open(source))
    if which not in (BEST, LAST):
        places = (Path(which), checkpoints.folder / which, Path(source, which))
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            raise NoCheckpoint(f"The checkpoint {which} must be best, last, or a file that exists.")
        return _load(path)
    if which == BEST and checkpoints.best.exists():
        try:
            return _load(checkpoints.best)
        except UsageError as error:
            if isinstance(error, NewerFormat) or not checkpoints.last.exists():
                raise
            note(f"{error} Taking the copy of the best policy that {checkpoints.last.name} holds.")
    newest = checkpoints.newest_sound(note)
    if newest is None:
        raise NoCheckpoint(f"{source} has no checkpoint yet. `rlrun resume` continues the run.")
    path, checkpoint = newest
    if which == BEST:
        if checkpoint["progress"]["best"]:
            return Loaded(path, checkpoint["progress"]["best"])
        note("The run has not been evaluated yet, so its last policy stands in for the best.")
    return Loaded(path, checkpoint)


def checkpoint_names(source: str | os.PathLike[str], asked: Sequence[str]) -> list[str]:
    """Those that were asked for, with `all` standing for the run's own, and `best` by default."""
    names = []
    for name in asked or [BEST]:
        if name == ALL and not Path(source).is_file():
            files = list(Checkpoints(Run.open(source)).resumable())[::-1]
            names += [BEST, *(LAST if file.stem == LAST else file.name for file in files)]
        else:
            names.append(name)
    return list(dict.fromkeys(names))


def _verified(data: bytes) -> io.BytesIO:
    """A new archive of the records in `data`, each of which has matched its checksum.

    torch.load checks no checksum, and trusts header fields that none covers, so it gets a copy.
    """
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(copy, "w") as target:
        for record in source.infolist():
            target.writestr(record.filename, source.read(record))
    copy.seek(0)
    return copy


def _load(path: Path) -> Loaded:
    return Loaded(path, read_checkpoint(path))


def _serialized(checkpoint: Checkpoint) -> memoryview:
    # Through memory, so that a full disk raises a plain OSError and not one of torch's own.
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT, **checkpoint}, buffer)
    return buffer.getbuffer()
