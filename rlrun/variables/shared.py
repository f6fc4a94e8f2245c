"""What environments keep on their classes and modules, where all those of a process share it."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rlrun.core.generators import is_generator, seed_generator
from rlrun.core.seeds import derive_seed
from rlrun.variables.plain import copying_iterators, fingerprint
from rlrun.variables.reach import ABSENT, Variable

_EFFORT_FOR_LARGE_VALUES = 1000  # 100 MB, or a million items


class _Leftover(NamedTuple):
    variable: Variable
    first: Any
    last: Any
    fingerprint: int | None


# What earlier runs in this process left in a variable, to tell that from a user's own change.
_leftovers: dict[tuple[int, str], _Leftover] = {}


class SharedVariables:
    """The variables that hold plain data, with the values that they had before any training.

    Random generators are seeded instead, since copies would give every episode the same draws.
    """

    def __init__(self, variables: Sequence[Variable] = ()) -> None:
        firsts = {variable: _first_value(variable) for variable in variables}
        plain = {
            variable: value
            for variable, value in firsts.items()
            if value is ABSENT or fingerprint(value, _EFFORT_FOR_LARGE_VALUES) is not None
        }
        self._variables, self._firsts = list(plain), _copied(list(plain.values()))
        self._generators = [variable for variable in variables if is_generator(variable.get())]

    def __bool__(self) -> bool:
        return bool(self._variables or self._generators)

    @property
    def has_generators(self) -> bool:
        return bool(self._generators)

    def seed_generators(self, seed: int) -> None:
        for variable in self._generators:
            seed_generator(variable.get(), derive_seed(seed, variable.label))

    def first_values(self) -> list[Any]:
        return _copied(self._firsts)

    def exchange(self, values: Sequence[Any]) -> list[Any]:
        """Give the variables these values, and return those that they had."""
        previous = [variable.get() for variable in self._variables]
        for variable, value, present in zip(self._variables, values, previous, strict=True):
            if value is not present and not _is_connection(present):
                variable.set(value)
        return previous

    def find(self, label: str) -> Variable | None:
        return next((variable for variable in self._variables if variable.label == label), None)

    def changed(self) -> list[Variable]:
        return [variable for variable, _ in self._changed()]

    def changes(self) -> dict[str, int | None]:
        """The fingerprints of those that no longer have their first value."""
        return {each.label: _fingerprint(each.get(), first) for each, first in self._changed()}

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """The block works on a copy of the first values."""
        outer = self.exchange(self.first_values())
        try:
            yield
        finally:
            self.exchange(outer)

    def begin_training(self) -> None:
        for variable, first in self._changed():
            variable.set(*_copied([first]))

    def end_training(self) -> None:
        for variable, first in self._changed():
            last = variable.get()
            _leftovers[_key(variable)] = _Leftover(variable, first, last, _fingerprint(last, first))

    def _changed(self) -> list[tuple[Variable, Any]]:
        return [
            (variable, first)
            for variable, first in zip(self._variables, self._firsts, strict=True)
            if _fingerprint(variable.get(), first) != _fingerprint(first, first)
            and not _is_connection(variable.get())
        ]


def _fingerprint(value: Any, first: Any) -> int | None:
    """A value that began small has changed once it is large, which saves reading all of it."""
    was_small = first is ABSENT or fingerprint(first) is not None
    return fingerprint(value, 1 if was_small else _EFFORT_FOR_LARGE_VALUES)


def _is_connection(value: Any) -> bool:
    """What an env opens on first use, such as a port or a log file, stays open for all envs."""
    return hasattr(value, "close")


def _key(variable: Variable) -> tuple[int, str]:
    return id(variable.owner), variable.name


def _first_value(variable: Variable) -> Any:
    value, left = variable.get(), _leftovers.get(_key(variable))
    is_left_over = (
        left and value is left.last and _fingerprint(value, left.first) == left.fingerprint
    )
    return left.first if left and is_left_over else value


def _copied(values: list[Any]) -> list[Any]:
    with copying_iterators():
        return copy.deepcopy(values, {id(ABSENT): ABSENT})
