"""Notices Python state and randomness in a step, even where its operators do not show them yet.

A counter that will change the reward at its 50th call leaves no trace in the first three records.
But it has to count in each of them, and that can be seen.
"""

import contextlib
import inspect
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlrun.core.user_code import is_users
from rlrun.engine.failures import NotRepeatable
from rlrun.engine.garbage import collector_paused

_OUTSIDE_WORLD = {
    **dict.fromkeys(("random", "secrets"), "draws its own random numbers"),
    **dict.fromkeys(("time", "datetime"), "reads the clock"),
    **dict.fromkeys(("io", "_io", "os", "posix", "pathlib", "genericpath"), "reads from outside"),
}


class SideEffects:
    """Learns from one call which variables the user's code can reach, and watches them after."""

    def __init__(self) -> None:
        self._roots: dict[str, Any] = {}
        self._modules: dict[str, dict[str, Any]] = {}
        self._names: set[str] = set()  # every attribute and global that the code mentions
        self._outside: str | None = None
        self._as_recorded: dict[str, object] = {}

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        previous = sys.getprofile()
        with collector_paused():  # or finalizers would pass for part of the step
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                sys.setprofile(previous)

    def require_none(self, call: Callable[[], object]) -> None:
        if self._outside:
            raise NotRepeatable(self._outside)
        generators, self._as_recorded = _global_generators(), self._variables()
        call()
        if name := _first_difference(generators, _global_generators()) or self.changed_variable():
            raise NotRepeatable(f"it changes {name}, which is not in its state")

    def changed_variable(self) -> str | None:
        """A Python variable that the step reads and that has changed since recording, if any."""
        return _first_difference(self._as_recorded, self._variables())

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            owner = getattr(function, "__self__", None)
            owner = owner if isinstance(owner, type) else type(owner)
            self._note_call(frame, function.__module__ or owner.__module__, function.__name__)
        elif event == "call":
            module = frame.f_globals.get("__name__", "")
            if frame.f_back:
                self._note_call(frame.f_back, module, frame.f_code.co_name)
            if is_users(module):
                self._names.update(frame.f_code.co_names)
                self._modules[module] = frame.f_globals
                function_name = frame.f_code.co_qualname
                for name, value in frame.f_locals.items():
                    label = type(value).__name__ if name == "self" else f"{function_name}'s {name}"
                    self._roots[label] = value

    def _note_call(self, caller: FrameType, module: str, function: str) -> None:
        deed = _OUTSIDE_WORLD.get(module.partition(".")[0])
        is_harmless = function in ("sleep", "write", "flush")
        if deed and not is_harmless and is_users(caller.f_globals.get("__name__", "")):
            self._outside = f"it {deed} (at {caller.f_code.co_filename}:{caller.f_lineno})"

    def _variables(self) -> dict[str, object]:
        found: dict[str, object] = {}
        seen: set[int] = set()
        for name, value in self._roots.items():
            self._walk(name, value, found, seen)
        for module, variables in self._modules.items():
            self._walk_names(module, variables, found, seen)
        return found

    def _walk(self, path: str, value: Any, found: dict[str, object], seen: set[int]) -> None:
        if isinstance(value, Tensor):
            found[path] = id(value)  # the record shows what happens to its values
            return
        is_container = isinstance(value, Mapping | list | tuple | deque)
        module = value.__name__ if isinstance(value, ModuleType) else _module_of(value)
        is_open = hasattr(value, "__dict__") and (is_users(module) or _holds_variables(value))
        if not (is_container or is_open):
            found[path] = _fingerprint(value)
        elif id(value) not in seen:
            seen.add(id(value))
            if is_container:
                found[path] = len(value)
                for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                    self._walk(f"{path}[{key!r}]", item, found, seen)
            if is_open:
                self._walk_names(path, vars(value), found, seen)
                if isinstance(value, nn.Module):
                    self._walk_names(path, value._buffers, found, seen)
                if isinstance(value, FunctionType):
                    for name, kept in inspect.getclosurevars(value).nonlocals.items():
                        self._walk(f"{path}'s {name}", kept, found, seen)
                for kind in value.__mro__ if isinstance(value, type) else [type(value)]:
                    self._walk(kind.__name__ + " (the class)", kind, found, seen)

    def _walk_names(
        self, path: str, variables: Mapping[str, Any], found: dict[str, object], seen: set[int]
    ) -> None:
        for name in sorted(self._names & variables.keys()):
            self._walk(f"{path}.{name}", variables[name], found, seen)


def _global_generators() -> dict[str, object]:
    return {
        "NumPy's global generator": pickle.dumps(np.random.get_state(legacy=False)),
        "Python's global generator": random.getstate(),
    }


def _first_difference(before: dict[str, object], after: dict[str, object]) -> str | None:
    return next((name for name in before | after if before.get(name) != after.get(name)), None)


def _module_of(value: Any) -> str:
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _holds_variables(value: Any) -> bool:
    return type(value).__name__ == "SimpleNamespace"


def _fingerprint(value: Any) -> object:
    """Pickling shows the state of numbers, arrays, sets, generators and iterators alike."""
    if callable(value) or _module_of(value).startswith("rlrun"):
        return None
    try:
        return hash(pickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError, NotImplementedError):
        return None
