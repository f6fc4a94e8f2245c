"""The functions for notebooks and scripts."""

import os
import re
import shlex
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rlrun.core.imports import import_object
from rlrun.errors import UsageError
from rlrun.policy import Controller, Policy
from rlrun.runs.checkpoints import BEST, load_checkpoint
from rlrun.sim.gym.unsaved import explain_unsaved, stored_normalizers

if TYPE_CHECKING:
    from rlrun.runs.folder import Run


def train(overrides: Sequence[str] | str = (), callbacks: Sequence[Any] = ()) -> "Run":
    """Train as `rlrun train` does with these overrides, and return the run.

    The run has `path`, `summary`, `metrics` and `config`, and can be passed to `load_policy`.
    Each of `callbacks` is a `rlrun.Callback`, or a function to call after each iteration.
    A wrong config raises `rlrun.errors.UsageError`, which is a `ValueError`.
    """
    from rlrun.core.generators import preserving_generators
    from rlrun.launch.command_line import CommandLine
    from rlrun.launch.single import run_single
    from rlrun.terminal.progress import open_display
    from rlrun.training.callbacks import check_is_callback

    command = CommandLine.parse(shlex.split(overrides) if isinstance(overrides, str) else overrides)
    if command.is_query or command.is_sweep:
        raise UsageError("rlrun.train makes one run. For a sweep, use the command: rlrun train -m")
    callbacks = callbacks if isinstance(callbacks, Sequence) else [callbacks]
    for callback in callbacks:
        check_is_callback(callback, repr(callback))
    with preserving_generators(), open_display() as display:
        return run_single(command, display, callbacks)


def load_policy(
    run_dir: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str] = BEST,
    allow: Iterable[str | type] | str | type = (),
    sample: bool | None = None,
    seed: int | None = None,
) -> Controller:
    """A run's policy on the CPU. `checkpoint` is "best", "last" or a file.

    A policy with a network or distribution of your own needs that class in `allow`: itself, or its
    name as module:Class. Nothing else is ever imported.

    It samples its actions if it was scored so, unless `sample` says otherwise. `seed` is for those.
    """
    _, contents = load_checkpoint(run_dir, checkpoint, note=warnings.warn)
    if unsaved := stored_normalizers(contents["config"]):
        warnings.warn(explain_unsaved(unsaved), stacklevel=2)
    allowed = [allow] if isinstance(allow, str | type) else list(allow)
    policy = Policy.from_stored(contents["policy"], partial(_allowed_class, allowed))
    policy.deliver_sampling(policy.samples if sample is None else sample)
    return Controller(policy, seed)


def _allowed_class(allowed: list[str | type], key: str, name: str) -> Any:
    if name in allowed:
        return import_object(key, name)
    for each in allowed:
        # By the class's own name, so that its module may have moved.
        if isinstance(each, type) and each.__name__ == re.split("[:.]", name)[-1]:
            return each
    raise UsageError(
        f"This policy needs the class {name}, and importing it would run its module's code. If you "
        f"trust that, pass allow=[{name!r}], or the class itself."
    )
