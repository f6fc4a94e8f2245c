"""Finds the parameters that a task has worked into other constants as it was made.

A run replaces only the parameter, so it would miss a `self.inverse_mass = 1 / self.mass`.
"""

import ast
import contextlib
import functools
import inspect
import pickle
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from rlrun.core.generators import repeatably
from rlrun.sim.mujoco.task import MujocoTask
from rlrun.sim.task.interface import Task
from rlrun.sim.task.making import new_task
from rlrun.sim.task.parameters import first_steps, tensors_in
from rlrun.variables.plain import fingerprint
from rlrun.variables.reach import Reach

_TRIAL_STEPS = 3
_MEANT_TO_STAY = re.compile("nominal|default", re.IGNORECASE)


def derived_constant(
    kind: type[Task], kwargs: Mapping[str, Any], name: str, value: Any
) -> str | None:
    """What differs between a task made with another `value` and one that was given it afterwards.

    A trial would miss a constant that matters only rarely, so the attributes are compared too.
    """
    given = new_task(kind, kwargs)
    # Other parameters may start out equal to it, and are randomized by themselves.
    others = [key for key in given.physical_parameters if key != name]
    read = Reach([given]).used_in_episodes - {name, *others}
    make = _maker_by_argument(kind, kwargs, name, getattr(given, name), value)
    if fixed := (_cached_from(kind, name) | _from_same_source(kind, name, not make)) & read:
        return min(fixed)
    if not make:
        forced = type(kind.__name__, (kind,), {name: property(lambda _: value, lambda *_: None)})
        make = functools.partial(new_task, forced, kwargs)
    try:
        made = make()
    except Exception:
        return None  # it takes no other value, so nothing can be learnt
    if (
        isinstance(made, MujocoTask)
        and isinstance(given, MujocoTask)
        and pickle.dumps(made.mj_model) != pickle.dumps(given.mj_model)
    ):
        return "its model"
    vars(given).update({key: value for key in (name, *others) if getattr(made, key) == value})
    for key in sorted(vars(made).keys() & vars(given).keys() & read):
        if fingerprint(vars(made)[key]) != fingerprint(vars(given)[key]):
            return key
    with contextlib.suppress(Exception):  # the run will report the task's own fault in full
        first, second, third = map(_behaviour, (given, made, make()))
        if _is_close(second, third) and not _is_close(first, second):
            return "a value"
    return None


def _maker_by_argument(
    kind: type[Task], kwargs: Mapping[str, Any], name: str, present: Any, value: Any
) -> Callable[[], Task] | None:
    """Through the argument that becomes the attribute, whatever its name, if there is one."""
    defaults = {key: each.default for key, each in inspect.signature(kind).parameters.items()}
    alike = [
        key for key, x in (defaults | dict(kwargs)).items() if isinstance(x, Real) and x == present
    ]
    for argument in (name, *alike):
        make = functools.partial(new_task, kind, {**kwargs, argument: value})
        with contextlib.suppress(Exception):
            if getattr(make(), name) == value:
                return make
    return None


def _behaviour(task: Task) -> list[Tensor]:
    with repeatably():
        return list(tensors_in(first_steps(task, _TRIAL_STEPS)))


def _is_close(first: list[Tensor], second: list[Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(torch.allclose(a.double(), b.double(), 1e-5, 1e-7, equal_nan=True) for a, b in pairs)


def _cached_from(kind: type[Task], name: str) -> set[str]:
    members = ((key, each) for base in kind.__mro__ for key, each in vars(base).items())
    return {
        key
        for key, each in members
        if isinstance(each, functools.cached_property) and name in each.func.__code__.co_names
    }


def _from_same_source(kind: type[Task], name: str, reads_constructor: bool) -> set[str]:
    """What no trial can vary, such as `INVERSE` after `mass = MASS` and `INVERSE = 1 / MASS`."""
    found: set[str] = set()
    for base in kind.__mro__[: kind.__mro__.index(Task)]:
        with contextlib.suppress(OSError, TypeError, SyntaxError):  # it was typed at a prompt
            (body,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            module = ast.parse(inspect.getsource(sys.modules[base.__module__]))
            own = list(ast.iter_child_nodes(body))
            methods = [x for x in own if getattr(x, "name", "") in ("__init__", "__post_init__")]
            made = [node for method in methods for node in ast.walk(method)]
            sources = {
                ast.unparse(value)
                for targets, value in _assignments(own + made)
                if name in targets and isinstance(value, ast.Name | ast.Attribute | ast.Subscript)
            }
            sources = {source for source in sources if not _MEANT_TO_STAY.search(source)}
            outside = [*module.body, *(made if reads_constructor else ())]
            for nodes, origins in ((own, {name, *sources}), (outside, sources)):
                for targets, value in _assignments(nodes):
                    if origins & set(map(ast.unparse, ast.walk(value))):
                        found |= targets
    return found


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[set[str], ast.expr]]:
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            stored = [x for x in ast.walk(node) if isinstance(getattr(x, "ctx", None), ast.Store)]
            yield {getattr(each, "id", getattr(each, "attr", "")) for each in stored}, node.value
