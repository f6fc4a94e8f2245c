"""Configs as flat `a.b.c` keys, for changing and comparing them."""

import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def with_values(tree: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with these keys set."""
    changed = copy.deepcopy(dict(tree))
    for key, value in values.items():
        *parents, last = key.split(".")
        node = changed
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        node[last] = value
    return changed


def is_under(key: str, parents: Iterable[str]) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def differing_keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    left, right = flatten(first), flatten(second)
    return [key for key in left | right if left.get(key) != right.get(key)]


def spell(value: Any) -> str:
    """A value as it is typed on the command line."""
    return (
        value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    )
