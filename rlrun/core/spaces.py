"""Gymnasium spaces as plain descriptions, which a checkpoint can hold and a policy can use."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rlrun.errors import UsageError

if TYPE_CHECKING:
    import gymnasium

Kind = Literal["real", "integer", "binary", "categorical", "image"]

MaskSource = Literal["observation", "method", "info"]
Path = tuple[str | int, ...]

ACTION_MASK = "action_mask"  # its key in an observation or an info

_SMALLEST_IMAGE_SIDE = {"uint8": 8, "other": 16}
_SMALLEST_GRID_SIDE = 3


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array in a space. `low` and `high` are inclusive: per element, or one for an image."""

    path: Path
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
        return _name(self.path)

    @property
    def is_choice(self) -> bool:
        return self.kind in ("binary", "categorical")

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
    mask: MaskSource | None = None  # where an env says which of these actions it allows

    @classmethod
    def of(
        cls,
        space: "gymnasium.Space[Any]",
        role: Literal["observation", "action"],
        left_out: Collection[str] = (),
        small_images: bool = False,
    ) -> "Space":
        """`left_out` names parts of Dicts. With `small_images`, any grid of bytes is an image."""
        walk = _Walk(role, left_out, small_images)
        nesting = walk.visit(space, ())
        if not any(leaf.size for leaf in walk.leaves):
            but = f" but {', '.join(left_out)}" if left_out else ""
            raise UsageError(f"The {role} space, {space}, holds no values{but}.")
        return cls(tuple(walk.leaves), nesting)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Space":
        leaves = tuple(Leaf(**leaf) for leaf in plain["leaves"])
        return cls(leaves, plain["nesting"], plain.get("mask"))

    @property
    def counts(self) -> list[int]:
        """How many options each discrete choice has."""
        return [count for leaf in self.leaves if leaf.is_choice for count in leaf.counts]

    @property
    def mask_width(self) -> int:
        """A mask has a flag for each option of each choice, one choice after another."""
        return sum(self.counts) if self.mask else 0

    def leaves_of_mask(self, actions: "Space") -> list[Leaf]:
        """The parts of this observation space that are the mask of those actions."""
        is_here = actions.mask == "observation"
        return [leaf for leaf in self.leaves if is_here and leaf.path[:1] == (ACTION_MASK,)]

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


class _Walk:
    def __init__(self, role: str, left_out: Collection[str], small_images: bool) -> None:
        self._role, self._left_out, self._small_images = role, left_out, small_images
        self.leaves: list[Leaf] = []

    def visit(self, space: Any, path: Path) -> Any:
        """Collect the leaves, and return their nesting."""
        from gymnasium import spaces  # a loaded policy does without this import

        if isinstance(space, spaces.Dict):
            if not all(type(key) in (str, int) for key in space):
                raise UsageError(
                    f"The keys of the {self._role} space must be strings or integers: {space}"
                )
            kept = [key for key in space if _name((*path, key)) not in self._left_out]
            return {key: self.visit(space[key], (*path, key)) for key in kept}
        if isinstance(space, spaces.Tuple):
            return [self.visit(child, (*path, index)) for index, child in enumerate(space)]

        kind: Kind
        low: Any
        if isinstance(space, spaces.Box):
            kind, low, high = self._describe_box(space)
        elif isinstance(space, spaces.Discrete):
            kind, low, high = "categorical", space.start, int(space.start) + int(space.n) - 1
        elif isinstance(space, spaces.MultiDiscrete):
            kind, low, high = "categorical", space.start, space.start.astype(int) + space.nvec - 1
        elif isinstance(space, spaces.MultiBinary):
            kind, low, high = "binary", np.zeros(space.shape), np.ones(space.shape)
        else:
            raise self._refusal(space, path)

        low, high = (tuple(np.asarray(side, dtype=float).ravel().tolist()) for side in (low, high))
        shape = tuple(map(int, space.shape or ()))
        is_scalar = isinstance(space, spaces.Discrete)
        self.leaves.append(Leaf(path, kind, shape, str(space.dtype), low, high, is_scalar))
        return None

    def _refusal(self, space: Any, path: Path) -> UsageError:
        fix = "Convert it with a wrapper in env.wrappers."
        if self._role == "observation" and path and isinstance(path[-1], str):
            names = ",".join([*self._left_out, _name(path)])
            fix = f"Leave it out with 'env.ignored_obs=[{names}]', or convert it with a wrapper."
        place = f" at '{_name(path)}'" if path else ""
        return UsageError(
            f"The {self._role} space has a {type(space).__name__}{place}, which rlrun cannot use. "
            "It takes Box, Discrete, MultiDiscrete, MultiBinary, and Dicts and Tuples of them. "
            f"{fix}"
        )

    def _describe_box(self, box: Any) -> tuple[Kind, Any, Any]:
        if self._role == "observation" and self._is_image(box):
            return "image", box.low.min(), box.high.max()
        if box.dtype.kind == "b":
            return "binary", box.low, box.high
        kind: Kind = "real" if box.dtype.kind == "f" else "integer"
        return kind, box.low, box.high

    def _is_image(self, box: Any) -> bool:
        """Bytes with two long sides are pixels. Other types must also have channels and bounds."""
        is_bytes = box.dtype == np.uint8
        if not (2 if is_bytes else 3) <= len(box.shape) <= 4 or 0 in box.shape:
            return False
        smallest = _SMALLEST_IMAGE_SIDE["uint8" if is_bytes else "other"]
        smallest = _SMALLEST_GRID_SIDE if self._small_images else smallest
        has_range = box.is_bounded() and 0 < float(box.high.max()) - float(box.low.min()) <= 2**16
        return has_range and all(box.shape[axis] >= smallest for axis in image_axes(box.shape))


def _name(path: Path) -> str:
    return ".".join(map(str, path))
