"""Records the operators that a step runs, and the tensors that it runs them on.

The record is both the compiler's input and the cache key. Whatever changes the computation,
wherever in Python it lives, changes the key; what only changes a tensor's values does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from rlrun.core.user_code import at_users_line
from rlrun.engine.dispatch import OperatorMode
from rlrun.engine.failures import NotRecordable, NotRepeatable
from rlrun.engine.guard import FaultGuard
from rlrun.engine.precision import is_exact
from rlrun.engine.side_effects import SideEffects

aten = torch.ops.aten
T = TypeVar("T")


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor in a program."""

    number: int


class Input(NamedTuple):
    slot: Slot
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Call(NamedTuple, Generic[T]):
    """An operator's call, with a `T` in place of each tensor."""

    operator: str
    args: Any
    kwargs: dict[str, Any]
    results: tuple[T | None, ...]
    is_exact: bool = False  # whether it must not be approximated


@dataclass
class Program:
    inputs: list[Input] = field(default_factory=list)
    calls: list[Call[Slot]] = field(default_factory=list)

    def matches(self, other: "Program") -> bool:
        """The texts are equal even if an argument is NaN."""
        return self == other or repr(self) == repr(other)


class Recording(NamedTuple):
    program: Program
    tensors: list[Tensor]  # the program's inputs
    written: list[Tensor]  # those of them that it changes
    guard: FaultGuard
    side_effects: SideEffects


def record(step: Callable[[], object]) -> Recording:
    """Record `step`, leaving every tensor as it was."""
    guard, side_effects = FaultGuard(), SideEffects()
    warm_up, first, second = (
        _Recorder(Recording(Program(), [], [], guard, side_effects), strict)
        for strict in (False, True, True)
    )
    warm_up.run(step)  # lets the step make what it makes on first use
    with side_effects.learning():
        first.run(step)
    side_effects.require_none(lambda: second.run(step))
    ours, theirs = first.recording, second.recording
    if not ours.program.matches(theirs.program) or not all(
        map(_is_same, ours.tensors, theirs.tensors)
    ):
        raise NotRepeatable(
            "it computes something else on each call, as happens when a counter, a random "
            "number or a tensor is kept in a Python variable"
        )
    return ours


def record_another_lane(lane: Callable[[], object], first: Recording) -> Recording:
    """Record a lane that runs the same code as `first`. One pass then finds its tensors."""
    recorder = _Recorder(Recording(Program(), [], [], FaultGuard(), SideEffects()), strict=True)
    recorder.run(lane)
    assert recorder.recording.program.matches(first.program)
    return recorder.recording


def _is_same(first: Tensor, second: Tensor) -> bool:
    return first is second or (_is_literal(first) and repr(first.tolist()) == repr(second.tolist()))


def _is_literal(tensor: Tensor) -> bool:
    return hasattr(tensor, "_is_step_literal")


class _Recorder(OperatorMode):
    def __init__(self, recording: Recording, strict: bool) -> None:
        super().__init__()
        self.recording = recording
        self._strict = strict
        self._slots = WeakIdKeyDictionary()
        self._slot_count = 0
        self._inputs_by_storage: dict[int, Tensor] = {}
        self._originals: dict[int, Tensor] = {}

    def run(self, step: Callable[[], object]) -> None:
        try:
            with _HostReadGuard(), self, self.recording.guard:
                step()
        except NotRecordable as error:
            raise type(error)(f"{error}{at_users_line(error)}") from None
        finally:
            while self._originals:
                storage, original = self._originals.popitem()
                self.recording.written.append(self._inputs_by_storage[storage].copy_(original))

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._strict:
            _check_replayable(operator, args)
        if operator is aten.lift_fresh.default:
            args[0]._is_step_literal = True
        slot_args, slot_kwargs = tree_map_only(Tensor, self._slot_of, (args, kwargs))
        self._keep_originals(operator, args, kwargs)
        result = operator(*args, **kwargs)
        self._add_call(operator, slot_args, slot_kwargs, result)
        return result

    def _add_call(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        results = tuple(
            self._new_slot(leaf) if isinstance(leaf, Tensor) else None
            for leaf in tree_leaves(result)
        )
        self.recording.program.calls.append(Call(str(func), args, kwargs, results, is_exact()))

    def _new_slot(self, tensor: Tensor) -> Slot:
        self._slot_count += 1
        slot = self._slots[tensor] = Slot(self._slot_count)
        return slot

    def _slot_of(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            if _is_recast(tensor):
                raise NotRecordable("it keeps a view that changes a tensor's values; clone() it")
            if tensor._base is None:
                self._add_input(tensor)
            else:
                # The compiler takes inputs to be disjoint, so a view is made anew from its base.
                offset = tensor.storage_offset() - tensor._base.storage_offset()
                geometry = (list(tensor.shape), list(tensor.stride()), offset)
                base = self._slot_of(tensor._base)
                self._add_call(aten.as_strided.default, (base, *geometry), {}, tensor)
        slot: Slot = self._slots[tensor]
        return slot

    def _add_input(self, tensor: Tensor) -> None:
        if self._inputs_by_storage.setdefault(storage_of(tensor), tensor) is not tensor:
            raise NotRecordable("two of its tensors share memory without one being a view")
        described = Input(self._new_slot(tensor), (*tensor.shape,), tensor.stride(), tensor.dtype)
        self.recording.program.inputs.append(described)
        self.recording.tensors.append(tensor)

    def _keep_originals(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        for position, parameter in enumerate(func._schema.arguments):
            if parameter.alias_info is None or not parameter.alias_info.is_write:
                continue
            written = args[position] if position < len(args) else kwargs.get(parameter.name)
            for storage in (storage_of(leaf) for leaf in tree_leaves(written) if leaf is not None):
                if storage in self._inputs_by_storage and storage not in self._originals:
                    self._originals[storage] = self._inputs_by_storage[storage].clone()


def _is_recast(tensor: Tensor) -> bool:
    """Whether it reinterprets its base's memory, as a conjugate or a real part does."""
    base = tensor if tensor._base is None else tensor._base
    return tensor.is_conj() or tensor.is_neg() or tensor.dtype != base.dtype


def storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _check_replayable(func: Any, args: Any) -> None:
    if torch.Tag.nondeterministic_seeded in func.tags:
        raise NotRecordable(f"it draws its own random numbers ({func})")
    if torch.Tag.data_dependent_output in func.tags:
        raise NotRecordable(
            "it reads a tensor's value in Python, as `.item()`, `if` and the `validate_args` of "
            "torch.distributions do"
        )
    if func is aten.index.Tensor:
        if any(index is not None and index.dtype == torch.bool for index in args[1]):
            raise NotRecordable("it indexes with a boolean mask; use torch.where")
    elif torch.Tag.dynamic_output_shape in func.tags:
        raise NotRecordable(f"the shape of a result depends on the data ({func})")


class _HostReadGuard(TorchFunctionMode):
    """Catches the ways of reading a tensor that go around the operators."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            raise NotRecordable(f"it takes a tensor's values out of torch ({func.__name__})")
        if func is torch.nn.functional.one_hot:
            func = _one_hot
        return func(*args, **(kwargs or {}))


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """On a CPU, torch's own reads the values to check their range. The guard does that here."""
    width = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return tensor.new_zeros(*tensor.shape, width).scatter_(-1, tensor[..., None], 1)
