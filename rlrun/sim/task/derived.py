"""Finds the parameters that a task has worked into other constants as it was made.

A run replaces only the parameter, so it would miss a `self.inverse_mass = 1 / self.mass`.
"""

import ast
import contextlib
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from rlrun.core.generators import repeatably
from rlrun.sim.task.interface import Task
from rlrun.sim.task.making import new_task
from rlrun.sim.task.parameters import first_steps, tensors_in
from rlrun.variables.plain import fingerprint
from rlrun.variables.reach import Reach

_TRIAL_STEPS = 3


def derived_constant(
    kind: type[Task], kwargs: Mapping[str, Any], name: str, value: Any
) -> str | None:
    """What differs between a task made with another `value` and one that was given it afterwards.

    A trial would miss a constant that matters only rarely, so the attributes are compared too.
    """
    given = new_task(kind, kwargs)
    read = Reach([given]).used_in_episodes - {name}
    if fixed := _computed_on_import(kind, name) & read:
        return min(fixed)
    try:
        make = _maker_with(kind, kwargs, name, getattr(given, name), value)
        made = make()
    except Exception:
        return None  # it takes no other value, so nothing can be learnt
    vars(given)[name] = value
    for key in sorted(vars(made).keys() & vars(given).keys() & read):
        if fingerprint(vars(made)[key]) != fingerprint(vars(given)[key]):
            return key
    with contextlib.suppress(Exception):  # the run will report the task's own fault in full
        first, second, third = map(_behaviour, (given, made, make()))
        if _is_close(second, third) and not _is_close(first, second):
            return "a value"
    return None


def _maker_with(
    kind: type[Task], kwargs: Mapping[str, Any], name: str, present: Any, value: Any
) -> Callable[[], Task]:
    """By the argument that becomes the attribute, whatever its name, or else by force."""
    defaults = {key: each.default for key, each in inspect.signature(kind).parameters.items()}
    alike = [
        key for key, x in (defaults | dict(kwargs)).items() if isinstance(x, Real) and x == present
    ]
    for argument in (name, *alike):
        make = functools.partial(new_task, kind, {**kwargs, argument: value})
        with contextlib.suppress(TypeError, ValueError):
            if getattr(make(), name) == value:
                return make
    fixed = property(lambda _: value, lambda *_: None)
    return functools.partial(new_task, type(kind.__name__, (kind,), {name: fixed}), kwargs)


def _behaviour(task: Task) -> list[Tensor]:
    with repeatably():
        return list(tensors_in(first_steps(task, _TRIAL_STEPS)))


def _is_close(first: list[Tensor], second: list[Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(torch.allclose(a.double(), b.double(), 1e-5, 1e-7, equal_nan=True) for a, b in pairs)


def _computed_on_import(kind: type[Task], name: str) -> set[str]:
    """The constants of its class or module that go back to it, as in `INVERSE = 1 / MASS`."""
    found: set[str] = set()
    for base in kind.__mro__[: kind.__mro__.index(Task)]:
        with contextlib.suppress(OSError, TypeError, SyntaxError):  # it was typed at a prompt
            (body,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            module = ast.parse(inspect.getsource(sys.modules[base.__module__]))
            sources = {
                value.id
                for targets, value in _assignments(ast.walk(body))
                if name in targets and isinstance(value, ast.Name) and value.id != name
            }
            for place, origins in ((body, {name, *sources}), (module, sources)):
                for targets, value in _assignments(ast.iter_child_nodes(place)):
                    if origins & {
                        each.id for each in ast.walk(value) if isinstance(each, ast.Name)
                    }:
                        found |= targets
    return found


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[set[str], ast.expr]]:
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            stored = [x for x in ast.walk(node) if isinstance(getattr(x, "ctx", None), ast.Store)]
            yield {getattr(each, "id", getattr(each, "attr", "")) for each in stored}, node.value
