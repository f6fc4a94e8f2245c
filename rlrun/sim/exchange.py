"""The arrays through which torch and a simulator on the host pass one step's data."""

import math
import mmap
from typing import Any

import numpy as np

from rlrun.core.seeds import derive_seed
from rlrun.core.spaces import Space

_ALIGNMENT = 64


def episode_seed(env_seed: int, episode: int) -> int:
    """Every episode has its own seed, so it can be replayed. Some simulators take 31 bits."""
    return derive_seed(env_seed, episode) % 2**31


class Exchange:
    """Arrays with a row per env, laid over `memory` if they are to be shared between processes."""

    def __init__(
        self, observations: Space, actions: Space, size: int, memory: mmap.mmap | None = None
    ) -> None:
        self._size, self._memory = size, memory
        self.nbytes = 0
        self.actions = self._per_leaf(actions)
        self.observations = self._per_leaf(observations)
        self.finals = self._per_leaf(observations)  # written only where an episode ends
        self.masks = self._array("bool", (actions.mask_width,))
        self.progress = self._array("float64")  # of the run, from 0 to 1
        self.rewards = self._array("float32")
        self.terminated = self._array("bool")
        self.truncated = self._array("bool")
        self.active = self._array("bool")  # cleared when an episode ends, without autoreset
        self.busy = self._array("int64")  # the number of the call that an env is in, or 0
        self.seeds = self._array("int64")
        self.first_seeds = self._array("int64")  # those of when the envs were made
        self.episodes = self._array("int64")
        self.ages = self._array("int64")  # steps into the episode
        self.returns = self._array("float64")  # of the episode so far, to check a replay by
        # The episodes, and their steps, that a wrapper has ended since the env itself was reset.
        self.carried = self._array("int64", (2,))

    def activity(self, envs: range) -> bytes | None:
        """A value that changes while these envs keep answering. None if none is being called."""
        rows = slice(envs.start, envs.stop)
        marks = np.stack([self.busy[rows], self.episodes[rows], self.ages[rows]])
        return marks.tobytes() if marks[0].any() else None

    def episode_seed(self, env: int) -> int:
        return episode_seed(int(self.seeds[env]), int(self.episodes[env]))

    def _per_leaf(self, space: Space) -> list[np.ndarray]:
        return [self._array(leaf.wire_dtype, leaf.shape) for leaf in space.leaves]

    def _array(self, dtype: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        shape, offset = (self._size, *shape), self.nbytes
        self.nbytes += -(-math.prod(shape) * np.dtype(dtype).itemsize // _ALIGNMENT) * _ALIGNMENT
        if self._memory is None:
            return np.zeros(shape, dtype)
        return np.ndarray(shape, dtype, self._memory, offset)
