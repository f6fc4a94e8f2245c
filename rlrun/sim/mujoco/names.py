"""Finds the joints, bodies and other parts of a MuJoCo model by their names."""

import difflib
import textwrap
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

_COUNTS = {"joint": "njnt", "camera": "ncam"}


def names_of(model: Any, kind: str) -> list[str]:
    """By id. An unnamed part has an empty name."""
    count = getattr(model, _COUNTS.get(kind, f"n{kind}"))
    return [getattr(model, kind)(number).name for number in range(count)]


def matching(pattern: str, names: Sequence[str]) -> list[int]:
    """The position of this very name, or else those of all that fit it as a glob."""
    exact = [number for number, name in enumerate(names) if name and name == pattern]
    return exact or [number for number, name in enumerate(names) if fnmatchcase(name, pattern)]


def suggestions(wanted: str, names: Sequence[str]) -> str:
    """The end of a message about a name that was not found."""
    known = [name for name in dict.fromkeys(names) if name]
    guess = "".join(f"Did you mean {x}? " for x in difflib.get_close_matches(wanted, known, n=1))
    return f"{guess}It has: {textwrap.shorten(', '.join(known), 400) or 'none with a name'}."


def root_bodies(model: Any) -> np.ndarray:
    """The first body that moves in each tree, such as a robot's trunk."""
    hangs_on_world = model.body_weldid[model.body_parentid] == 0
    return np.flatnonzero(hangs_on_world & (model.body_jntnum > 0))
