"""Saves what a user's algorithm keeps outside of buffers, such as a counter or an optimizer."""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import nn

from rlrun.algos.results import Results
from rlrun.algos.setup import Clock, Setup
from rlrun.engine import Step
from rlrun.variables.attributes import Attributes, load_changes, save_changes

_RUN_PARTS = (Clock, Results, Setup, Step)  # which the run sets up anew


class OwnAttributes:
    """The attributes of an algorithm, except the `ignored`, and those of the user's submodules."""

    def __init__(self, algorithm: nn.Module, ignored: Collection[str]) -> None:
        self._by_key = {"attributes": Attributes(algorithm, {*_unsaved_names(algorithm), *ignored})}
        for key, module in _users_submodules("attributes", algorithm):
            self._by_key[key] = Attributes(module, _unsaved_names(module))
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


def _users_submodules(path: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """rlrun's own modules keep all their state in buffers."""
    for name, child in module.named_children():
        if not any(kind.__module__.startswith("rlrun.") for kind in type(child).__mro__):
            yield f"{path}/{name}", child
            yield from _users_submodules(f"{path}/{name}", child)
