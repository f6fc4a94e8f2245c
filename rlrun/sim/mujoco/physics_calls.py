"""Finds where the code of a Gymnasium env reads or sets the physics of its MuJoCo model."""

import ast
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# MuJoCo's functions that compute from masses, friction or actuators.
_SIMULATES = re.compile(r"mj_(step|forward|inverse|fwd|rne|crb|comPos|subtreeVel|sensor)")
# A field that factors scale, as in `model.body_mass[1]` or `model.body("arm").mass`.
_SCALED_FIELD = re.compile(
    r"(\.(body|geom|pair|flex|actuator)_|\)\.)"
    r"(mass|inertia|friction|gear|gainprm|biasprm|dynprm|forcerange)\b"
)


class Binding(NamedTuple):
    """A function, and where the env's code looks it up."""

    namespace: dict[str, Any]
    name: str
    function: Callable[..., Any]


def physics_readers(env: Any) -> Iterator[Binding]:
    """MuJoCo's simulating functions, and the methods of a step that leave the model as it is."""
    modules = {"mujoco", *(base.__module__ for base in type(env).__mro__)}
    for namespace in (vars(sys.modules[module]) for module in modules & sys.modules.keys()):
        for name, value in namespace.items():
            if _SIMULATES.match(name) and callable(value):
                yield Binding(namespace, name, value)
    for name in _methods_reached(type(env), "step"):
        if not sets_physics(type(env), name):
            yield Binding(vars(env), name, getattr(env, name))


def sets_physics(env_class: type, method: str) -> bool:
    """Whether the method, or one that it calls, assigns to a field that factors scale."""
    return any(
        _assigns_scaled_field(function)
        for name in _methods_reached(env_class, method)
        for function in _definitions(env_class, name)
    )


def _methods_reached(env_class: type, start: str) -> set[str]:
    """`start` and the methods that it calls, directly or not, short of `reset`."""
    found, waiting = set(), [start]
    while waiting:
        name = waiting.pop()
        if name not in found and name != "reset":
            for function in _definitions(env_class, name):
                found.add(name)
                waiting += function.__code__.co_names
    return found


def _definitions(env_class: type, name: str) -> list[Any]:
    """The method and those that it overrides, since it may call them through `super`."""
    members = (vars(base).get(name) for base in env_class.__mro__)
    return [inspect.unwrap(member) for member in members if inspect.isfunction(member)]


@functools.cache
def _assigns_scaled_field(function: Callable[..., Any]) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # it was typed at a prompt, or is part of an expression
        return False
    targets = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Store))
    return any(_SCALED_FIELD.search(ast.unparse(target)) for target in targets)
