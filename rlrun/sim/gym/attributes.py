"""Looks at the attributes of the user's env and wrappers, and at those of their parts."""

from collections.abc import Iterator
from typing import Any

from gymnasium import Env

from rlrun.core.generators import is_generator, seed_generator
from rlrun.core.seeds import derive_seed
from rlrun.sim.gym.layers import AnyEnv, layers_of
from rlrun.variables.plain import fingerprint
from rlrun.variables.reach import Variable, is_trusted


def attribute_fingerprints(env: AnyEnv) -> dict[str, int | None]:
    """A fingerprint of each attribute by name, so that a resume can say which ones it lost."""
    return {each.label: fingerprint(each.get()) for each in _attributes(env)}


class OwnGenerators:
    """The random generators that an env made for itself, and that `reset(seed=...)` may miss.

    Left alone, one with a fixed seed would make all the episodes of a score the same.
    """

    def __init__(self, env: AnyEnv) -> None:
        self._attributes = [each for each in _attributes(env) if is_generator(each.get())]

    def seed(self, seed: int) -> None:
        for attribute in self._attributes:
            seed_generator(attribute.get(), derive_seed(seed, attribute.label))


def _attributes(env: AnyEnv) -> Iterator[Variable]:
    for layer in layers_of(env):
        if not is_trusted(type(layer)):
            yield from _attributes_of(layer, type(layer).__name__, depth=1)


def _attributes_of(owner: Any, prefix: str, depth: int) -> Iterator[Variable]:
    namespace = getattr(owner, "__dict__", {})
    for name, value in namespace.items():
        is_part = not (
            is_trusted(type(value)) or is_generator(value) or isinstance(value, Env | type)
        )
        if is_part and depth:
            yield from _attributes_of(value, f"{prefix}.{name}", depth - 1)
        elif name != "_np_random_seed":
            yield Variable(namespace, name, f"{prefix}.{name}")
