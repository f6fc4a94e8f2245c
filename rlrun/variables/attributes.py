"""What a user's task or algorithm changes on itself, so that it can be saved and set back."""

import inspect
import pickle
import random
from collections.abc import Collection, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from rlrun.variables.plain import fingerprint, freeze, thaw
from rlrun.variables.reach import Variable

_DEEPEST = 3


class Attributes:
    """The attributes of an object and its parts, such as `task.curriculum.level`."""

    def __init__(self, owner: object, ignored: Collection[str] = ()) -> None:
        self._owner, self._ignored = owner, ignored
        self._first = {label: _fingerprint(each.get()) for label, each in self._variables().items()}

    def changed(self) -> list[Variable]:
        return [
            variable
            for label, variable in self._variables().items()
            if label not in self._first or _fingerprint(variable.get()) != self._first[label]
        ]

    def take_from(self, fresh_owner: object) -> None:
        """Set each changed attribute back, to its value in an object that was just made."""
        fresh = Attributes(fresh_owner, self._ignored)._variables()
        for variable in self.changed():
            if variable.label in fresh:
                variable.set(_in_place(variable.get(), fresh[variable.label].get()))
            elif isinstance(variable.owner, dict):
                del variable.owner[variable.name]

    def find(self, label: str) -> Variable | None:
        """The attribute with this label, which may be one that has yet to be made."""
        path, _, name = label.rpartition(".")
        holder = dict(self._holders()).get(path)
        known = self._variables().get(label)
        return known or (None if holder is None else Variable(holder, name, label))

    def _variables(self) -> dict[str, Variable]:
        own = vars(self._owner)
        return {
            f"{path}.{name}": Variable(holder, name, f"{path}.{name}")
            for path, holder in self._holders()
            for name, value in holder.items()
            if _holder(value) is None and not (holder is own and name in self._ignored)
        }

    def _holders(self) -> Iterator[tuple[str, dict[Any, Any]]]:
        path = type(self._owner).__name__
        yield path, vars(self._owner)
        for name, part in vars(self._owner).items():
            if name not in self._ignored:
                yield from _holders_in(f"{path}.{name}", part, _DEEPEST)


class Keeper(Protocol):
    def changed(self) -> list[Variable]: ...

    def find(self, label: str) -> Variable | None: ...


def save_changes(keeper: Keeper, state: dict[str, Any], key: str) -> None:
    """Add the changed attributes, if there are any, to a state dict."""
    if changed := keeper.changed():
        state[key] = {variable.label: _saved_value(variable) for variable in changed}


def load_changes(
    keeper: Keeper, state: dict[str, Any], key: str, device: torch.device
) -> list[str]:
    """Restore what `save_changes` added. Returns the labels of the attributes that are lost."""
    lost = []
    for label, text in state.pop(key, {}).items():
        if (variable := keeper.find(label)) and text is not None:
            _restore_value(variable, text, device)
        else:
            lost.append(label)
    return lost


def _saved_value(variable: Variable) -> str | None:
    """As text, or None if a checkpoint cannot hold it."""
    value = variable.get()
    match value:
        case np.random.Generator():
            value = value.bit_generator.state
        case np.random.RandomState() | torch.Generator():
            value = value.get_state()
        case random.Random():
            value = value.getstate()
        case _ if hasattr(value, "state_dict"):  # such as an optimizer
            value = value.state_dict()
    try:
        return freeze(value)
    except TypeError:
        return None


def _restore_value(variable: Variable, text: str, device: torch.device) -> None:
    present, saved = variable.get(), thaw(text)
    match present:
        case np.random.Generator():
            present.bit_generator.state = saved
        case np.random.RandomState() | torch.Generator():
            present.set_state(saved)
        case random.Random():
            present.setstate(saved)
        case _ if hasattr(present, "load_state_dict"):
            present.load_state_dict(saved)
        case _:
            placed = tree_map_only(Tensor, lambda each: each.to(device), saved)
            variable.set(_in_place(present, placed))


def _holders_in(path: str, value: object, depth: int) -> Iterator[tuple[str, dict[Any, Any]]]:
    holder = _holder(value)
    if holder is not None and depth:
        yield path, holder
        for name, part in holder.items():
            yield from _holders_in(f"{path}.{name}", part, depth - 1)


def _holder(value: object) -> dict[Any, Any] | None:
    """The dict in which a part keeps parts of its own. Plain data counts as one value."""
    if isinstance(value, dict):
        has_parts = any(hasattr(each, "__dict__") for each in value.values())  # as tensors have
        return value if has_parts else None
    if isinstance(value, torch.optim.Optimizer):  # its `state_dict()` is saved
        return None
    package = type(value).__module__.partition(".")[0]
    is_library = package in ("builtins", "collections", "gymnasium", "numpy", "random", "torch")
    is_part = isinstance(value, SimpleNamespace | nn.Module) or not is_library
    return getattr(value, "__dict__", None) if is_part and not isinstance(value, type) else None


class _Identity:
    """Holds its object, or Python could give the same `id` to the one that replaces it."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


def _fingerprint(value: object) -> object:
    if isinstance(value, Tensor):  # recording a step counts as a write to what the step writes
        return _Identity(value), value.is_inference() or value._version
    if isinstance(value, list | tuple):
        return [_fingerprint(item) for item in value]
    if isinstance(value, FunctionType) and value.__closure__:
        return _Identity(value), list(
            map(fingerprint, inspect.getclosurevars(value).nonlocals.values())
        )
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return _Identity(value)


def _in_place(old: Any, new: Any) -> Any:
    """`new`, copied into the tensors of `old` where it fits, since graphs keep their addresses."""
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        fits = (old.shape, old.dtype) == (new.shape, new.dtype) and not old.is_inference()
        if not fits:
            return new.to(old.device)
        old.detach().copy_(new)
        return old
    if type(old) is type(new) is list and len(old) == len(new):
        return list(map(_in_place, old, new))
    return new
