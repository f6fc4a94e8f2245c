"""The user's own code that follows a run, and may end it."""

import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlrun.config.section import Target
from rlrun.core.imports import import_object
from rlrun.core.user_code import at_users_line, blaming_user_code
from rlrun.errors import RunError, UsageError, describe
from rlrun.runs.folder import Run
from rlrun.variables.plain import freeze, thaw

_HOOKS = ("on_iteration", "on_evaluation", "on_end")


@dataclass
class Event:
    run: Run
    step: int  # the env steps so far
    metrics: dict[str, Any]
    wants_stop: bool = False

    def stop(self) -> None:
        """Finish the run here: it is evaluated, saved, and delivers its best policy."""
        self.wants_stop = True


class Callback:
    """Override any of these. With `state_dict` and `load_state_dict`, a resume restores it."""

    def on_iteration(self, event: Event) -> None:
        """`event.metrics` has this iteration's scalars, by their tags."""

    def on_evaluation(self, event: Event) -> None:
        """`event.metrics` has the `eval/` scalars."""

    def on_end(self, event: Event) -> None:
        """The run has finished, and `event.metrics` is its summary."""


def check_callbacks(entries: Sequence[str | Target]) -> None:
    """Refuse what `Callbacks` would, without making any."""
    for entry in map(Target.of, entries):
        kind = import_object("callbacks", entry.target)
        check_is_callback(kind, entry.target)
        try:
            event = () if isinstance(kind, type) else ("event",)
            if entry.kwargs or not event:
                inspect.signature(kind).bind(*event, **entry.kwargs)
        except TypeError as error:
            raise UsageError(f"In callbacks, {entry.target} cannot be made: {error}.") from None


def check_is_callback(candidate: Any, name: str) -> None:
    methods, hooks = [each for each in dir(candidate) if each.startswith("on_")], ", ".join(_HOOKS)
    for method in sorted({*methods} - {*_HOOKS}):
        raise UsageError(f"The callback {name} has {method}, but only these are called: {hooks}.")
    if not (methods or (callable(candidate) and not isinstance(candidate, type))):
        raise UsageError(f"The callback {name} must be a function, or have one of: {hooks}.")


class Callbacks:
    """A plain function counts as an `on_iteration`."""

    def __init__(
        self, run: Run, entries: Sequence[str | Target] = (), given: Iterable[Any] = ()
    ) -> None:
        self._run = run
        named = [(import_object("callbacks", x.target), x.kwargs) for x in map(Target.of, entries)]
        with blaming_user_code("A callback cannot be made"):
            self._callbacks = [*itertools.starmap(_made, named), *(_made(x, {}) for x in given)]

    def __bool__(self) -> bool:
        return bool(self._callbacks)

    def call(self, hook: str, step: int, metrics: Mapping[str, Any]) -> bool:
        """Returns whether any of them wants the run to stop."""
        events = []
        for callback in self._callbacks:
            is_function = not any(hasattr(callback, name) for name in _HOOKS)
            default = callback if is_function and hook == "on_iteration" else None
            if function := getattr(callback, hook, default):
                events.append(Event(self._run, step, dict(metrics)))
                _guarded(function, events[-1])
        return any(event.wants_stop for event in events)

    def save(self) -> dict[str, str]:
        states = {key: _guarded(each.state_dict) for key, each in self._with_state().items()}
        try:
            return {key: freeze(state) for key, state in states.items()}
        except TypeError as error:
            raise RunError(f"A callback cannot be saved: in its state_dict(), {error}.") from None

    def load(self, saved: Mapping[str, str]) -> None:
        for key, callback in self._with_state().items():
            if key in saved:
                _guarded(callback.load_state_dict, thaw(saved[key]))

    def _with_state(self) -> dict[str, Any]:
        return {
            f"{number}.{type(each).__name__}": each
            for number, each in enumerate(self._callbacks)
            if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")
        }


def _made(callback: Any, kwargs: Mapping[str, Any]) -> Any:
    if isinstance(callback, type):
        return callback(**kwargs)
    return functools.partial(callback, **kwargs) if kwargs else callback


def _guarded(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise RunError(f"A callback failed: {describe(error)}{at_users_line(error)}") from error
