"""Gymnasium spaces as plain descriptions, which a checkpoint can hold and a policy can use."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rlrun.errors import UsageError

if TYPE_CHECKING:
    import gymnasium

Kind = Literal["real", "integer", "binary", "categorical", "image"]

_SMALLEST_IMAGE_SIDE = {"uint8": 8, "other": 16}


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array in a space. `low` and `high` are inclusive: per element, or one for an image."""

    path: tuple[str | int, ...]
    kind: Kind
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    is_scalar: bool = False  # Discrete, whose values are numbers and not arrays
    clip: float | None = None  # the largest size of an action; unlike a bound, it sets no scale

    def __str__(self) -> str:
        name = f"{self.name}: " if self.path else ""
        bounds = f" from {min(self.low):g} to {max(self.high):g}" if self.low else ""
        return f"{name}{self.kind} {list(self.shape)}{bounds}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def counts(self) -> list[int]:
        """How many values each element of a categorical or binary leaf can take."""
        return [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def wire_dtype(self) -> str:
        """The type in which the values cross between an environment and torch."""
        if self.kind == "image" and self.dtype == "uint8":
            return "uint8"
        return "float32" if self.kind in ("real", "image") else "int64"

    @functools.cached_property
    def _numpy_dtype(self) -> np.dtype:
        """NumPy would parse the name again for every env at every step."""
        return np.dtype(self.dtype)

    def as_sample(self, values: Any) -> Any:
        array = np.array(values, self._numpy_dtype)
        if self.dtype == "float64" and values.dtype == np.float32:
            # The range may be too narrow to hold any float32.
            array[...] = array.clip(*np.reshape([self.low, self.high], (2, *self.shape)))
        return array[()] if self.is_scalar else array

    def fitted(self, value: Any) -> np.ndarray:
        """`value` in this leaf's shape, checked. Plain assignment would broadcast or truncate."""
        array = np.asarray(value)
        if array.shape != self.shape:
            if array.squeeze().shape != tuple(side for side in self.shape if side != 1):
                raise self._misfit(f"has the shape {array.shape}, but its space has {self.shape}")
            array = array.reshape(self.shape)
        if array.dtype != self._numpy_dtype and self.wire_dtype != "float32":
            with np.errstate(invalid="ignore"):
                lost = array[array.astype(self.wire_dtype) != array]
            if lost.size:
                raise self._misfit(f"holds {lost[0]}, but its space is of the type {self.dtype}")
        return array

    def _misfit(self, problem: str) -> ValueError:
        part = f"part '{self.name}' of the observation" if self.path else "observation"
        return ValueError(f"the {part} {problem}")


@dataclass(frozen=True)
class Space:
    """The leaves of a space, in order, and how Dicts and Tuples nest them."""

    leaves: tuple[Leaf, ...]
    nesting: Any  # None for a leaf, a list for a Tuple, a dict for a Dict

    @classmethod
    def of(cls, space: "gymnasium.Space[Any]", role: Literal["observation", "action"]) -> "Space":
        leaves: list[Leaf] = []
        nesting = _walk(space, (), role, leaves)
        if not any(leaf.size for leaf in leaves):
            raise UsageError(f"The {role} space, {space}, holds no values.")
        return cls(tuple(leaves), nesting)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Space":
        return cls(tuple(Leaf(**leaf) for leaf in plain["leaves"]), plain["nesting"])

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "; ".join(map(str, self.leaves))

    def matches(self, other: "Space", role: str) -> bool:
        """Whether values mean the same in both. The bounds of a measurement do not affect that."""
        return len(self.leaves) == len(other.leaves) and all(
            (ours.path, ours.kind, ours.shape) == (theirs.path, theirs.kind, theirs.shape)
            and (
                (role == "observation" and ours.kind in ("real", "integer"))
                or np.allclose(ours.low + ours.high, theirs.low + theirs.high, rtol=1e-6, atol=0)
            )
            for ours, theirs in zip(self.leaves, other.leaves, strict=True)
        )

    def split(self, value: Any) -> list[Any]:
        """The part of a nested `value` for each leaf."""
        parts = []
        for leaf in self.leaves:
            part = value
            try:
                for key in leaf.path:
                    part = part[key]
            except (KeyError, IndexError, TypeError):
                raise ValueError(f"the observation lacks its part '{leaf.name}'") from None
            parts.append(part)
        return parts

    def join(self, parts: Sequence[Any]) -> Any:
        """The nested value that has these parts at its leaves."""
        return _nest(self.nesting, iter(parts))

    # The next two run for every env at every step, so a plain space goes straight through.

    def row_as_sample(self, arrays: Sequence[np.ndarray], row: int) -> Any:
        """One row of each leaf's array as a member of the space, sharing no memory."""
        if self.nesting is None:
            return self.leaves[0].as_sample(arrays[0][row])
        pairs = zip(self.leaves, arrays, strict=True)
        return self.join([leaf.as_sample(array[row]) for leaf, array in pairs])

    def write_row(self, arrays: Sequence[np.ndarray], row: int, sample: Any) -> None:
        """The reverse of `row_as_sample`."""
        if self.nesting is None:
            arrays[0][row] = self.leaves[0].fitted(sample)
            return
        for leaf, array, part in zip(self.leaves, arrays, self.split(sample), strict=True):
            array[row] = leaf.fitted(part)


def image_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """The axes of an image's height and width. The others are channels, or stacked frames."""
    channels_last = len(shape) > 2 and shape[-1] <= min(shape[-3:-1])
    end = len(shape) - 1 if channels_last else len(shape)
    return end - 2, end - 1


def _nest(nesting: Any, parts: Iterator[Any]) -> Any:
    if nesting is None:
        return next(parts)
    if isinstance(nesting, dict):
        return {key: _nest(child, parts) for key, child in nesting.items()}
    return tuple(_nest(child, parts) for child in nesting)


def _walk(space: Any, path: tuple[str | int, ...], role: str, leaves: list[Leaf]) -> Any:
    from gymnasium import spaces  # a loaded policy does without this import

    if isinstance(space, spaces.Dict):
        if not all(type(key) in (str, int) for key in space):
            raise UsageError(f"The keys of the {role} space must be strings or integers: {space}")
        return {key: _walk(child, (*path, key), role, leaves) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return [_walk(child, (*path, index), role, leaves) for index, child in enumerate(space)]
    kind: Kind
    low: Any
    if isinstance(space, spaces.Box):
        kind, low, high = _describe_box(space, role)
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "categorical", space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "categorical", space.start, space.start.astype(int) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "binary", np.zeros(space.shape), np.ones(space.shape)
    else:
        place = f" at '{'.'.join(map(str, path))}'" if path else ""
        raise UsageError(
            f"The {role} space has a {type(space).__name__}{place}, which rlrun cannot use. It "
            "takes Box, Discrete, MultiDiscrete, MultiBinary, and Dicts and Tuples of them. "
            "Convert it with a wrapper in env.wrappers."
        )
    low, high = (tuple(np.asarray(bound, dtype=float).ravel().tolist()) for bound in (low, high))
    shape = tuple(map(int, space.shape or ()))
    is_scalar = isinstance(space, spaces.Discrete)
    leaves.append(Leaf(path, kind, shape, str(space.dtype), low, high, is_scalar))
    return None


def _describe_box(box: Any, role: str) -> tuple[Kind, Any, Any]:
    if role == "observation" and _is_image(box):
        return "image", box.low.min(), box.high.max()
    if box.dtype.kind == "b":
        return "binary", box.low, box.high
    kind: Kind = "real" if box.dtype.kind == "f" else "integer"
    return kind, box.low, box.high


def _is_image(box: Any) -> bool:
    """Bytes with two long sides are pixels. Other types must also have channels and bounds."""
    is_bytes = box.dtype == np.uint8
    if not (2 if is_bytes else 3) <= len(box.shape) <= 4 or 0 in box.shape:
        return False
    smallest = _SMALLEST_IMAGE_SIDE["uint8" if is_bytes else "other"]
    has_range = box.is_bounded() and 0 < float(box.high.max()) - float(box.low.min()) <= 2**16
    return has_range and all(box.shape[axis] >= smallest for axis in image_axes(box.shape))
