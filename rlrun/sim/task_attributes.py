"""What a task changes on itself, against the rules, so that it can be saved and set back."""

import inspect
import pickle
import random
from collections.abc import Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from rlrun.sim.plain import fingerprint, freeze, thaw
from rlrun.sim.reach import Variable

_DEEPEST = 4


class TaskAttributes:
    """Those of the task and of its parts, such as `task.curriculum.level`."""

    def __init__(self, task: object) -> None:
        self._task = task
        self._first = {label: _fingerprint(each.get()) for label, each in _variables(task).items()}

    def changed(self) -> list[Variable]:
        return [
            variable
            for label, variable in _variables(self._task).items()
            if label not in self._first or _fingerprint(variable.get()) != self._first[label]
        ]

    def take_from(self, fresh_task: object) -> None:
        """Set each changed attribute back, to its value in a task that was just made."""
        fresh = _variables(fresh_task)
        for variable in self.changed():
            if variable.label in fresh:
                variable.set(_in_place(variable.get(), fresh[variable.label].get()))
            elif isinstance(variable.owner, dict):
                del variable.owner[variable.name]

    def find(self, label: str) -> Variable | None:
        """The attribute with this label, which may be one that the task has yet to make."""
        owner, _, name = label.rpartition(".")
        holder = dict(_holders(type(self._task).__name__, self._task, _DEEPEST)).get(owner)
        known = _variables(self._task).get(label)
        return known or (None if holder is None else Variable(holder, name, label))


def saved_value(variable: Variable) -> str | None:
    """As text, or None if a checkpoint cannot hold it."""
    value = variable.get()
    match value:
        case np.random.Generator():
            value = value.bit_generator.state
        case np.random.RandomState() | torch.Generator():
            value = value.get_state()
        case random.Random():
            value = value.getstate()
    try:
        return freeze(value)
    except TypeError:
        return None


def restore_value(variable: Variable, text: str, device: torch.device) -> None:
    present, saved = variable.get(), thaw(text)
    match present:
        case np.random.Generator():
            present.bit_generator.state = saved
        case np.random.RandomState() | torch.Generator():
            present.set_state(saved)
        case random.Random():
            present.setstate(saved)
        case _:
            placed = tree_map_only(Tensor, lambda each: each.to(device), saved)
            variable.set(_in_place(present, placed))


def _variables(task: object) -> dict[str, Variable]:
    return {
        f"{path}.{name}": Variable(holder, name, f"{path}.{name}")
        for path, holder in _holders(type(task).__name__, task, _DEEPEST)
        for name, value in holder.items()
        if _holder(value) is None
    }


def _holders(path: str, value: object, depth: int) -> Iterator[tuple[str, dict[Any, Any]]]:
    holder = vars(value) if depth == _DEEPEST else _holder(value)
    if holder is not None and depth:
        yield path, holder
        for name, part in holder.items():
            yield from _holders(f"{path}.{name}", part, depth - 1)


def _holder(value: object) -> dict[Any, Any] | None:
    """The dict in which a part keeps parts of its own. Plain data counts as one value."""
    if isinstance(value, dict):
        has_parts = any(hasattr(each, "__dict__") for each in value.values())  # as tensors have
        return value if has_parts else None
    package = type(value).__module__.partition(".")[0]
    is_library = package in ("builtins", "collections", "gymnasium", "numpy", "random", "torch")
    is_part = isinstance(value, SimpleNamespace | nn.Module) or not is_library
    return getattr(value, "__dict__", None) if is_part and not isinstance(value, type) else None


def _fingerprint(value: object) -> object:
    if isinstance(value, Tensor):  # recording a step counts as a write to what the step writes
        return id(value), value.is_inference() or value._version
    if isinstance(value, list | tuple):
        return [_fingerprint(item) for item in value]
    if isinstance(value, FunctionType) and value.__closure__:
        return id(value), list(map(fingerprint, inspect.getclosurevars(value).nonlocals.values()))
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(value)


def _in_place(old: Any, new: Any) -> Any:
    """`new`, in the tensors of `old` where it fits, since a graph reads those addresses."""
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        fits = (old.shape, old.dtype) == (new.shape, new.dtype) and not old.is_inference()
        return old.copy_(new) if fits else new.to(old.device)
    if type(old) is type(new) is list and len(old) == len(new):
        return list(map(_in_place, old, new))
    return new
