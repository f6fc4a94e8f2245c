"""Finds the physical parameters that a task has worked into other constants as it was made.

A factor replaces only the parameter, so it would miss a `self.inverse_mass = 1 / self.mass`.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from rlrun.core.generators import repeatably
from rlrun.sim.task.interface import Task
from rlrun.variables.plain import fingerprint

_NOT_IN_A_STEP = ("__init__", "__post_init__", "render")


def fully_replaceable(
    kind: type[Task], kwargs: Mapping[str, Any], parameters: Sequence[str]
) -> tuple[str, ...]:
    """The parameters with which no other attribute changes that the task's methods read."""
    if not parameters:
        return ()
    nominal = _made(kind, kwargs)
    return tuple(name for name in parameters if not _has_derived_constant(nominal, kwargs, name))


def _has_derived_constant(nominal: Task, kwargs: Mapping[str, Any], name: str) -> bool:
    kind = type(nominal)
    value = 1.01 * getattr(nominal, name)
    try:
        if name in inspect.signature(kind).parameters:
            other = _made(kind, {**kwargs, name: value})
        else:
            fixed = property(lambda _: value, lambda *_: None)
            other = _made(type(kind.__name__, (kind,), {name: fixed}), kwargs)
    except Exception:
        return False  # it takes no other value, so nothing can be learnt
    shared = (vars(nominal).keys() & vars(other).keys() & _names_read(kind)) - {name}
    return any(_digest(vars(nominal)[key]) != _digest(vars(other)[key]) for key in shared)


def _made(kind: type[Task], kwargs: Mapping[str, Any]) -> Task:
    with repeatably():
        return kind(**kwargs)


def _names_read(kind: type[Task]) -> set[str]:
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    methods = (getattr(each, "fget", each) for name, each in members if name not in _NOT_IN_A_STEP)
    return {name for each in methods if inspect.isfunction(each) for name in each.__code__.co_names}


def _digest(value: Any) -> int | None:
    return fingerprint(value.numpy(force=True) if isinstance(value, Tensor) else value)
