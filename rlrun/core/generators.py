"""Seeds the random generators of NumPy, Python and torch: the global ones, and an env's own."""

import contextlib
import random
import sys
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

import numpy as np

ALL_GENERATORS = frozenset({"numpy", "random", "torch"})


def seed_generators(names: Collection[str], seed: int) -> None:
    if "numpy" in names:
        np.random.seed(seed % 2**32)
    if "random" in names:
        random.seed(seed)
    if "torch" in names and (torch := sys.modules.get("torch")):
        # From NumPy's seed, its Mersenne Twister would give NumPy's bits.
        torch.default_generator.manual_seed(~seed % 2**32)
        if "cuda" in names and torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


def is_generator(value: Any) -> bool:
    is_torchs = (torch := sys.modules.get("torch")) and isinstance(value, torch.Generator)
    is_numpys = isinstance(value, np.random.Generator | np.random.RandomState)
    return bool(is_torchs) or is_numpys or type(value) is random.Random


def seed_generator(generator: Any, seed: int) -> None:
    """Seeds it in place, since other objects may hold it too."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState | random.Random):
        generator.seed(seed % 2**32)
    elif is_generator(generator):
        generator.manual_seed(seed)


@contextlib.contextmanager
def repeatably(seed: int = 0) -> Iterator[None]:
    """The block draws the same numbers in every process, and later draws are as without it."""
    # NumPy takes from here the seed of a generator that is given none, as in `default_rng()`.
    entropy = mock.patch("numpy.random.bit_generator.randbits", random.Random(seed).getrandbits)
    with preserving_generators(), entropy:
        seed_generators(ALL_GENERATORS | {"cuda"}, seed)
        yield


@contextlib.contextmanager
def preserving_generators() -> Iterator[None]:
    """Afterwards, the generators go on as if the block had never run."""
    with contextlib.ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield
