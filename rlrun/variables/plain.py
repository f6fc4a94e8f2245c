"""Plain data: numbers, strings, arrays and containers of them, as text and as fingerprints."""

import base64
import contextlib
import json
import sys
import warnings
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_SCALARS = (type(None), bool, int, float, str)
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MOST_FINGERPRINTED_ITEMS = 1000
_MOST_FINGERPRINTED_BYTES = 100_000


def freeze(value: Any) -> str:
    """A copy as text, which any checkpoint can hold. Raises TypeError if it is not plain."""
    return json.dumps(_tagged(value))


def thaw(text: str) -> Any:
    return _untagged(json.loads(text))


def fingerprint(value: Any, effort: int = 1) -> int | None:
    """Equal for equal values, in any process. None if it is not plain, or is above a size limit.

    `effort` multiplies that limit.
    """
    checksum, pending = 0, [value]
    for item in pending:
        if isinstance(item, (*_SCALARS, range)):
            data = repr(item).encode()
        elif _is_array(item) and item.nbytes <= effort * _MOST_FINGERPRINTED_BYTES:
            data = item.tobytes()
        elif isinstance(item, dict | list | tuple | deque | set):
            if len(pending) + len(item) > effort * _MOST_FINGERPRINTED_ITEMS:
                return None
            data = b"%d" % len(item)
            pending += sorted(item, key=repr) if isinstance(item, set) else item
            pending += item.values() if isinstance(item, dict) else ()
        elif _is_tensor(item) and item.is_cpu and item.nbytes <= effort * _MOST_FINGERPRINTED_BYTES:
            data = b"tensor"
            pending.append(item.detach().double().numpy())
        elif isinstance(item, Iterator) and (position := _position_of(item)):
            data = b"iterator"
            pending += position
        else:
            return None
        checksum = zlib.crc32(data + b",", checksum)
    return checksum


def copying_iterators() -> contextlib.AbstractContextManager[None]:
    """Python 3.12 and 3.13 warn that copying those of itertools will end with 3.14."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


def _position_of(iterator: Any) -> Any:
    """None for one that cannot be copied, such as a generator or a file."""
    with copying_iterators(), contextlib.suppress(TypeError):
        return iterator.__reduce_ex__(2)[1:]
    return None


def _is_tensor(value: Any) -> bool:
    return bool((torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor))


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcSU"


def _tagged(value: Any) -> Any:
    """JSON's own scalars stay. All else becomes a list that begins with its kind."""
    if _is_array(value):
        kind = "array" if isinstance(value, np.ndarray) else "number"
        return [kind, value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, np.random.Generator):
        return ["generator", _tagged(value.bit_generator.state)]
    if isinstance(value, Mapping):
        return ["dict", *([_tagged(key), _tagged(item)] for key, item in value.items())]
    if isinstance(value, deque):
        return ["deque", value.maxlen, *map(_tagged, value)]
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return [kind, *map(_tagged, value)]
    if _is_tensor(value):
        return ["tensor", _tagged(value.numpy(force=True))]
    raise TypeError(
        f"a value has the type {type(value).__name__}, and a checkpoint holds only numbers, "
        "strings, arrays, tensors and containers of them"
    )


def _untagged(value: Any) -> Any:
    match value:
        case ["array" | "number" as kind, dtype, shape, data]:
            array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
            return array if kind == "array" else array[()]
        case ["bytes", data]:
            return base64.b64decode(data)
        case ["generator", tagged]:
            state = _untagged(tagged)
            bits = getattr(np.random, state["bit_generator"])()
            bits.state = state
            return np.random.Generator(bits)
        case ["dict", *pairs]:
            return {_untagged(key): _untagged(item) for key, item in pairs}
        case ["deque", longest, *items]:
            return deque(map(_untagged, items), longest)
        case ["tensor", array]:
            import torch

            return torch.from_numpy(_untagged(array))
        case [kind, *items]:
            return _COLLECTIONS[kind](map(_untagged, items))
    return value
