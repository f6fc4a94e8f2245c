"""Refuses results of a task's methods that would broadcast, or be cut down, without a word."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlrun.core.reports import MOST_TAGS
from rlrun.core.spaces import Space
from rlrun.core.tensors import Tensors
from rlrun.errors import UsageError
from rlrun.sim.task.interface import State, Task


class Checks:
    def __init__(self, task: Task, envs: int) -> None:
        self._task_name, self._envs = type(task).__name__, envs

    def name(self, method: str) -> str:
        return f"{self._task_name}.{method}()"

    def shape(
        self,
        value: Any,
        method: str,
        what: str,
        rest: tuple[int, ...] | None,
        may_be_shared: bool = False,
    ) -> None:
        """`rest` is the shape of one env's value, or None if any will do."""
        shape = value.shape if isinstance(value, Tensor) else ()
        if rest is not None and (shape == (self._envs, *rest) or (may_be_shared and shape == rest)):
            return
        if rest is not None or shape[:1] != (self._envs,):
            wanted = ", ".join(["envs", *(["..."] if rest is None else map(str, rest))])
            got = f"the shape {list(shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise UsageError(
                f"{self.name(method)} must return {what} as a tensor of shape [{wanted}], "
                f"but for {self._envs} envs it gave {got}."
            )

    def first_state(self, state: Any) -> None:
        if not isinstance(state, Mapping) or not state:
            raise UsageError(f"{self.name('start')} must return a dict of tensors.")
        for key, value in state.items():
            self.shape(value, "start", f"state '{key}'", rest=None)

    def next_state(self, state: Any, method: str, given: State) -> None:
        keys = state.keys() if isinstance(state, Mapping) else ()
        if keys != given.keys():
            raise UsageError(
                f"{self.name(method)} returns the state keys {sorted(keys)}, "
                f"but start() gave {sorted(given)}."
            )
        for key, value in state.items():
            self.shape(value, method, f"state '{key}'", given[key].shape[1:])

    def named(self, values: Any, method: str) -> Tensors:
        """Reward terms or metrics."""
        if not (isinstance(values, Mapping) and all(isinstance(name, str) for name in values)):
            raise UsageError(f"{self.name(method)} must return a dict of tensors by their names.")
        if len(values) > MOST_TAGS:
            raise UsageError(
                f"{self.name(method)} names {len(values)} values, of {MOST_TAGS} at most."
            )
        for name, value in values.items():
            self.shape(value, method, f"'{name}'", rest=())
        return dict(values)

    def parts(self, value: Any, space: Space, method: str = "observe") -> list[Tensor]:
        try:
            parts = space.split(value)
        except ValueError as error:
            raise UsageError(f"In {self.name(method)}, {error}.") from None
        for leaf, part in zip(space.leaves, parts, strict=True):
            self.shape(part, method, f"'{leaf.name}'" if leaf.path else "a batch", leaf.shape)
        return parts

    def wider_types(self, before: State, after: State) -> dict[str, torch.dtype]:
        """The types that the state needs in order to hold what `step` made of it."""
        narrowed = _narrowed(before, after)
        for key in narrowed:
            # More bits change nothing for the task. A flag that became a number would.
            if not torch.can_cast(after[key].dtype, before[key].dtype):
                raise self._misfit(key, before, after, "step")
        return {key: torch.promote_types(before[key].dtype, after[key].dtype) for key in narrowed}

    def require_room(self, before: State, after: State, method: str = "step") -> None:
        for key in _narrowed(before, after):
            raise self._misfit(key, before, after, method)

    def _misfit(self, key: str, before: State, after: State, method: str) -> UsageError:
        return UsageError(
            f"{self.name(method)} returns state '{key}' as {after[key].dtype}, but start() gave "
            f"{before[key].dtype}, which cannot hold it. Give it one type in both."
        )


def _narrowed(before: State, after: State) -> list[str]:
    """The state's keys whose new values have a wider type than their tensors."""
    return [
        key
        for key, old in before.items()
        if after[key].dtype != old.dtype
        and torch.promote_types(old.dtype, after[key].dtype) != old.dtype
    ]
