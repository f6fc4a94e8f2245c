"""Saves what a user's algorithm keeps outside of buffers, such as a counter or an optimizer."""

import dis
import inspect
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import nn

from rlrun.algos.results import Results
from rlrun.algos.setup import Clock, Setup
from rlrun.engine import Step
from rlrun.policy.weights import FlatModule
from rlrun.variables.attributes import Attributes, load_changes, save_changes

_RUN_PARTS = (Clock, FlatModule, Results, Setup, Step)  # which the run saves, or sets up anew


class OwnAttributes:
    """The attributes of an algorithm, except the `ignored`, and those of the user's submodules."""

    def __init__(self, algorithm: nn.Module, ignored: Collection[str]) -> None:
        self._by_key = {"attributes": Attributes(algorithm, {*_unsaved_names(algorithm), *ignored})}
        for key, module in _users_submodules("attributes", algorithm):
            unsaved = _unsaved_names(module) | _names_set_by_rlrun(type(module))
            self._by_key[key] = Attributes(module, unsaved)
        self.lost: list[str] = []  # the labels of those that the last `load` could not restore

    def save(self, state: dict[str, Any]) -> None:
        for key, attributes in self._by_key.items():
            save_changes(attributes, state, key)

    def load(self, state: dict[str, Any], device: torch.device) -> None:
        self.lost = [
            label
            for key, attributes in self._by_key.items()
            for label in load_changes(attributes, state, key, device)
        ]


def _unsaved_names(module: nn.Module) -> set[str]:
    """torch's own fields hold the buffers and parameters, which `state_dict` saves already."""
    parts = (name for name, value in vars(module).items() if isinstance(value, _RUN_PARTS))
    return {*vars(nn.Module()), *parts}


def _names_set_by_rlrun(kind: type) -> set[str]:
    """Those of the class's bases, such as `Model`, whose lasting state is all in buffers."""
    members = (each for base in filter(_is_rlruns, kind.__mro__) for each in vars(base).values())
    return {
        instruction.argval
        for method in filter(inspect.isfunction, members)
        for instruction in dis.get_instructions(method)
        if instruction.opname == "STORE_ATTR"
    }


def _users_submodules(path: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        if not _is_rlruns(type(child)):
            yield f"{path}/{name}", child
            yield from _users_submodules(f"{path}/{name}", child)


def _is_rlruns(kind: type) -> bool:
    return kind.__module__.startswith("rlrun.")
