"""Finds the state outside of an environment that its code can touch, by reading that code.

Trying the env would miss what it does rarely, and guarding everything would slow every env.
"""

import argparse
import dis
import enum
import functools
import itertools
import random
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.core.generators import ALL_GENERATORS, is_generator
from rlrun.variables.plain import fingerprint

ABSENT: Any = object()

# These draw from no global generator by themselves, and keep nothing about an env.
_TRUSTED = {"gymnasium", "numpy", "mujoco", "rlrun", *sys.stdlib_module_names}
_BUILT_IN_TASKS = "rlrun.envs"
# What these rebind is bookkeeping, such as the next free port, which envs must go on sharing.
_BOOKKEEPING = ("__init__", "close")
_OUTSIDE_EPISODES = {
    *_BOOKKEEPING,
    "__post_init__",
    "make_model",
    "__eq__",
    "__hash__",
    "__repr__",
    "render",
}
_ITEM_WRITES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_CHANGING_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop"),
    *("popitem", "popleft", "remove", "reverse", "rotate", "setdefault", "sort", "update"),
}
_MOST_ITEMS_READ = 100
_NAMESPACES = (argparse.Namespace, types.SimpleNamespace)


@dataclass(frozen=True, eq=False)
class Variable:
    """An attribute of a class, or an entry in the namespace of a module or of a global object."""

    owner: type | dict[str, Any]
    name: str
    label: str

    def get(self) -> Any:
        owner = self.owner
        return (owner if isinstance(owner, dict) else vars(owner)).get(self.name, ABSENT)

    def set(self, value: Any) -> None:
        if self.get() is value:
            return
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
            if value is ABSENT:
                del self.owner[self.name]
        elif value is ABSENT:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


def is_trusted(kind: Any) -> bool:
    """Whether this class or function comes from a library whose behaviour is known."""
    return _package(kind) in _TRUSTED


class Reach:
    """What the code of an env and its wrappers refers to, directly or through the user's code."""

    def __init__(self, layers: Sequence[object]) -> None:
        self.generators: set[str] = set()  # the global ones that it may draw from
        self.libraries: set[str] = set()  # those that it uses, and whose behaviour is not known
        self._packages = {_package(kind) for layer in layers for kind in type(layer).__mro__}
        self.libraries |= self._packages & {"torch"}  # a task may be an nn.Module
        self._packages -= {*_TRUSTED, "torch"}
        self._seen: dict[int, object] = {}
        self._candidates: dict[tuple[int, str], Variable] = {}
        self._mentioned: set[str] = set()
        self.used_in_episodes: set[str] = set()  # the names that its code reads after it is made
        self._altered: set[str] = set()  # in place
        self._rebound: set[str] = set()
        self._rebound_on_self: set[str] = set()  # which leaves a class's attribute as it was
        # Such packages often load their parts by name, which reading their code would miss.
        self.libraries.update(filter(_is_installed, self._packages))
        self._pending: list[tuple[Any, bool]] = [(layer, False) for layer in layers]
        while self._pending:
            self._visit(*self._pending.pop())
        if self.libraries:
            self.generators |= ALL_GENERATORS
        # Whether all of it is Gymnasium's own code, whose episodes follow from their seeds.
        self.is_stock = not (self._packages or self._mentioned or self.generators)

    @property
    def variables(self) -> list[Variable]:
        """Those outside of the env's instance that it may rebind, or change in place."""
        return list(filter(self._may_change, self._candidates.values()))

    def _may_change(self, variable: Variable) -> bool:
        name, value = variable.name, variable.get()
        if name in self._rebound or (
            name in self._rebound_on_self and type(variable.owner) is dict
        ):
            return True
        if isinstance(value, Iterator):
            return name in self.used_in_episodes
        if type(value).__name__ == "Tensor":  # constants are common, and copies cost every step
            return name in self._altered | self._rebound_on_self
        if is_generator(value):
            return name in self._mentioned and not _generator_behind(value)
        # A large value is most often a data set, which is not worth a copy unless it is written to.
        is_suspect = name in self._altered or fingerprint(value) is not None
        return name in self._mentioned and _is_mutable(value) and is_suspect

    def _visit(self, value: Any, is_global: bool) -> None:
        if isinstance(value, int | float | str | np.ndarray | enum.Enum) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if generator := _generator_behind(value):
            self.generators.add(generator)
        elif isinstance(value, types.ModuleType | type | types.FunctionType):
            self._visit_definition(value)
        else:
            self._pending += [(part, is_global) for part in _parts(value)]
            self._pending.append((type(value), True))
            self._visit_attributes(value, is_global)

    def _visit_attributes(self, value: Any, is_global: bool) -> None:
        attributes = getattr(value, "__dict__", {})
        if (
            is_statistics := type(value).__name__ == "RunningMeanStd"
        ):  # a library's, which it updates
            self._rebound.update(attributes)
        if is_statistics or self._is_own(type(value)) or type(value) in _NAMESPACES:
            self._pending += [(part, is_global) for part in attributes.values()]
            for name in attributes if is_global else ():
                self._offer(attributes, name, type(value).__name__)
        else:  # a library's wrapper or decorator may hold a function of the user's
            self._pending += [(part, is_global) for part in attributes.values() if callable(part)]

    def _visit_definition(self, value: Any) -> None:
        if not self._is_own(value):
            if not is_trusted(value):
                self.libraries.add(_package(value))
        elif isinstance(value, types.FunctionType):
            self._read(value.__code__, value.__globals__)
            self._pending += [(part, True) for part in (value.__closure__, value.__defaults__)]
        elif isinstance(value, types.ModuleType):
            self._pending += [(part, True) for part in _members(value).values()]
            for name in _members(value):
                self._offer(vars(value), name, value.__name__)
        else:
            self._pending += [(part, True) for part in (*value.__bases__, *vars(value).values())]
            # `type(self).level += 1` makes an inherited attribute the subclass's own.
            for base in filter(self._is_own, value.__mro__):
                for name in _members(base):
                    self._offer(value, name, value.__name__)

    def _read(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        """Note the names that it assigns, and go on to whatever its globals and imports are."""
        self._mentioned.update(code.co_names)
        named: Any = None  # what a name such as `np.random.normal` stands for so far
        instructions = list(dis.get_instructions(code))
        if not {*code.co_qualname.split(".")} & _OUTSIDE_EPISODES:
            self.used_in_episodes.update(code.co_names)
        if code.co_name not in _BOOKKEEPING:
            self._altered.update(_altered_in_place(instructions))
            for name, is_on_self in _stores(instructions):
                (self._rebound_on_self if is_on_self else self._rebound).add(name)
        for instruction in instructions:
            operation, argument = instruction.opname, instruction.argval
            is_library = isinstance(named, types.ModuleType) and is_trusted(named)
            if is_library and operation in ("LOAD_ATTR", "LOAD_METHOD"):
                named = getattr(named, argument, None)
                continue
            self._pending.append((named, True))
            named = namespace.get(argument) if operation == "LOAD_GLOBAL" else None
            if operation in ("LOAD_GLOBAL", "STORE_GLOBAL"):
                self._offer(namespace, argument, namespace.get("__name__", ""))
            if operation == "IMPORT_NAME":
                named = self._imported(argument)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._read(constant, namespace)

    def _imported(self, name: str) -> types.ModuleType | None:
        if (package := name.partition(".")[0]) not in _TRUSTED:
            self.libraries.add(package)
        elif name in ("random", "numpy.random"):
            self.generators |= ALL_GENERATORS
        return sys.modules.get(name)

    def _offer(self, owner: type | dict[str, Any], name: str, owner_name: str) -> None:
        self._candidates[id(owner), name] = Variable(owner, name, f"{owner_name}.{name}")

    def _is_own(self, definition: Any) -> bool:
        package = _package(definition)
        return package in self._packages or not (package in _TRUSTED or _is_installed(package))


def _stores(instructions: Sequence[dis.Instruction]) -> Iterator[tuple[str, bool]]:
    """Each global or attribute that is assigned, and whether it is surely one of `self`."""
    updated = None  # the last attribute that was loaded for a `self.name += ...`
    for first, second, third in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if first.argval == "self" and (second.opname, third.opname) == ("COPY", "LOAD_ATTR"):
            updated = third.argval
        elif third.opname in ("STORE_GLOBAL", "STORE_ATTR"):
            is_update = second.opname == "SWAP" and third.argval == updated
            yield (
                third.argval,
                third.opname == "STORE_ATTR" and (is_update or second.argval == "self"),
            )
            updated = None


def _altered_in_place(instructions: Sequence[dis.Instruction]) -> Iterator[str]:
    """The names in each `a.b[i] = ...` or `a.b.append(...)`. They begin where it does."""

    def start(instruction: dis.Instruction) -> object:
        place = instruction.positions
        return place and (place.lineno, place.col_offset)

    names = [each for each in instructions if each.opname.startswith("LOAD_")]
    changes = {start(each) for each in instructions if each.opname in _ITEM_WRITES}
    changes |= {start(each) for each in names if _is_changing_method(str(each.argval))}
    return (str(each.argval) for each in names if start(each) in changes)


def _is_changing_method(name: str) -> bool:
    is_torchs = name.endswith("_") and not name.startswith("_")
    return is_torchs or name in _CHANGING_METHODS


def _package(value: Any) -> str:
    is_module = isinstance(value, types.ModuleType)
    name = value.__name__ if is_module else getattr(value, "__module__", None)
    name = str(name or "builtins")
    # The built-in tasks are read as a user's are.
    return _BUILT_IN_TASKS if name.startswith(_BUILT_IN_TASKS) else name.partition(".")[0]


def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    is_in_site = bool({"site-packages", "dist-packages"} & set(Path(place).parts))
    return is_in_site and package != "__main__"


def _is_mutable(value: Any) -> bool:
    return hasattr(type(value), "__setitem__") or isinstance(value, set)


def _members(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if not name.startswith("__")}


def _generator_behind(value: Any) -> str | None:
    """Each library's functions are the methods of one hidden generator."""
    owner = (
        value.__self__ if isinstance(value, types.MethodType | types.BuiltinMethodType) else value
    )
    if any(owner is each for each in (np, np.random, np.random.seed, np.random.mtrand._rand)):
        return "numpy"
    return "random" if owner is random or owner is vars(random)["_inst"] else None


def _parts(value: Any) -> Iterator[Any]:
    """What a container or a decorator holds."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        yield from itertools.islice(items, _MOST_ITEMS_READ)
    elif isinstance(value, types.MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, classmethod | staticmethod):
        yield value.__func__
    elif isinstance(value, property):
        yield from (value.fget, value.fset)
    elif isinstance(value, functools.partial | functools.cached_property):
        yield from (value.func, getattr(value, "args", None), getattr(value, "keywords", None))
    elif isinstance(value, types.CellType) and value != types.CellType():
        yield value.cell_contents
    elif isinstance(value, types.BuiltinFunctionType) and not is_trusted(value):
        yield sys.modules.get(_package(value))
