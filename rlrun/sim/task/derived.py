"""Finds the parameters that a task has worked into other constants as it was made.

A run replaces only the parameter, so it would miss a `self.inverse_mass = 1 / self.mass`.
"""

import ast
import contextlib
import inspect
import textwrap
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlrun.core.generators import repeatably
from rlrun.sim.task.interface import Task
from rlrun.sim.task.parameters import first_steps, tensors_in
from rlrun.variables.plain import fingerprint
from rlrun.variables.reach import Reach

_TRIAL_STEPS = 3


def has_derived_constant(
    kind: type[Task], kwargs: Mapping[str, Any], name: str, value: Any
) -> bool:
    """Whether a task made with another `value` differs from one that was given it afterwards.

    A trial would miss a constant that matters only rarely, so the attributes are compared too.
    """
    if _is_used_in_class_body(kind, name):
        return True
    try:
        made, given = _made_with(kind, kwargs, name, value), _made(kind, kwargs)
    except Exception:
        return False  # it takes no other value, so nothing can be learnt
    vars(given)[name] = value
    read = (vars(made).keys() & vars(given).keys() & Reach([given]).used_in_episodes) - {name}
    if any(fingerprint(vars(made)[key]) != fingerprint(vars(given)[key]) for key in read):
        return True
    with contextlib.suppress(Exception):  # the run will report the task's own fault in full
        first, second, third = map(_behaviour, (given, made, _made_with(kind, kwargs, name, value)))
        return _is_close(second, third) and not _is_close(first, second)
    return False


def _made(kind: type[Task], kwargs: Mapping[str, Any]) -> Task:
    with repeatably():
        return kind(**kwargs)


def _made_with(kind: type[Task], kwargs: Mapping[str, Any], name: str, value: Any) -> Task:
    if name in inspect.signature(kind).parameters:
        return _made(kind, {**kwargs, name: value})
    fixed = property(lambda _: value, lambda *_: None)
    return _made(type(kind.__name__, (kind,), {name: fixed}), kwargs)


def _behaviour(task: Task) -> list[Tensor]:
    with repeatably():
        return list(tensors_in(first_steps(task, _TRIAL_STEPS)))


def _is_close(first: list[Tensor], second: list[Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(torch.allclose(a.double(), b.double(), 1e-5, 1e-7, equal_nan=True) for a, b in pairs)


def _is_used_in_class_body(kind: type[Task], name: str) -> bool:
    """As in `inverse_mass = 1 / mass`, which no other value of `mass` would reach."""
    derived: set[str] = set()
    for base in kind.__mro__[: kind.__mro__.index(Task)]:
        with contextlib.suppress(OSError, TypeError, SyntaxError):  # it was typed at a prompt
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for line in ast.iter_child_nodes(definition):
                if isinstance(line, ast.Assign | ast.AnnAssign):
                    names = [each for each in ast.walk(line) if isinstance(each, ast.Name)]
                    if any(x.id == name and isinstance(x.ctx, ast.Load) for x in names):
                        derived |= {x.id for x in names if isinstance(x.ctx, ast.Store)}
    return bool(derived and derived & Reach([kind]).used_in_episodes)
