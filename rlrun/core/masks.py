"""Action masks as users give them: a flag for each option of each discrete choice."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlrun.core.spaces import Space


def flat_mask(mask: Any, actions: Space) -> np.ndarray:
    """The flags in one row, whether they came so or with an entry for each choice."""
    flags, counts = _flags(mask), actions.counts
    if len(flags) != sum(counts):
        options = " + ".join(map(str, counts)) if len(counts) <= 8 else sum(counts)
        raise ValueError(f"the action mask has {len(flags)} flags, for {options} discrete actions")
    return flags


def _flags(mask: Any) -> np.ndarray:
    parts = list(mask.values()) if isinstance(mask, Mapping) else mask
    if isinstance(parts, list | tuple) and not all(map(np.isscalar, parts)):
        return np.concatenate(list(map(_flags, parts)))
    return np.asarray(parts).ravel() != 0
