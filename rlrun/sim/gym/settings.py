"""Gives a Gymnasium env the run's progress, and the settings that are ramped or drawn."""

import ast
import contextlib
import dataclasses
import inspect
import numbers
import textwrap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, Literal, NamedTuple
from unittest import mock

import numpy as np

from rlrun.config.variation import Variation
from rlrun.core.generators import repeatably
from rlrun.core.seeds import derive_seed
from rlrun.errors import UsageError
from rlrun.sim.gym.digest import digest
from rlrun.sim.gym.factory import GymFactory
from rlrun.sim.gym.layers import AnyEnv, close_env, layers_of

_RECORDS_OF_ARGUMENTS = ("spec", "_ezpickle_args", "_ezpickle_kwargs")


class Setting(NamedTuple):
    variation: Variation
    # If the constructor works it into other values, each new value takes a new env.
    given_as: Literal["attribute", "argument", "constant"]
    bare_class: type

    def value(self, progress: float, episode_seed: int) -> float:
        variation = self.variation
        if variation.ramp_fraction:
            value = variation.ramped(progress)
        else:
            generator = np.random.default_rng(derive_seed(episode_seed, variation.name))
            value = variation.drawn(generator.random())
        return _typed(variation, value)


Values = Mapping[Setting, float]


def progress_hooks(env: AnyEnv) -> list[Callable[[float], object]]:
    # On the class, since a wrapper may pass unknown attributes on to its env.
    return [each.set_progress for each in layers_of(env) if hasattr(type(each), "set_progress")]


def for_constructor(values: Values) -> Values:
    return {setting: value for setting, value in values.items() if setting.given_as != "attribute"}


def make_with(factory: GymFactory, values: Values) -> AnyEnv:
    """The registered env, made with those of the values that its constructor needs."""
    kwargs, constants = dict(factory.kwargs), {}
    with contextlib.ExitStack() as stack:
        for setting, value in for_constructor(values).items():
            name = setting.variation.name
            if setting.given_as == "argument":
                kwargs[name] = value
            else:
                constants[name] = value
                stack.enter_context(_held_at(setting.bare_class, name, value))
        env = dataclasses.replace(factory, kwargs=kwargs).make_registered()
    vars(env.unwrapped).update(constants)
    return env


def assign(env: AnyEnv, values: Values) -> None:
    for setting, value in values.items():
        if setting.given_as == "attribute":
            _Place.of(env, setting.variation.name).set(value)


def plan_settings(
    variations: Sequence[Variation], factory: GymFactory, env: AnyEnv
) -> tuple[Setting, ...]:
    """Find out how to give `env`'s copies each setting. It uses `env` up."""
    return tuple(_plan(variation, factory, env) for variation in variations)


def _plan(variation: Variation, factory: GymFactory, env: AnyEnv) -> Setting:
    name, bare = variation.name, env.unwrapped
    place, arguments = _Place.of(env, name), _arguments(factory, type(bare))
    is_attribute = isinstance(place.get(), numbers.Real) and not isinstance(place.get(), bool)
    is_argument = name in arguments and not factory.instance
    if name == "dt":
        raise UsageError(f"{variation.key} cannot vary, since lags are counted in steps of it.")
    if not (is_attribute or is_argument):
        known = (vars(bare) | arguments).items()
        names = sorted(key for key, value in known if type(value) in (int, float) and key[0] != "_")
        raise UsageError(
            f"{variation.key} names no number among the env's attributes or arguments, which "
            f"has: {', '.join(names) or 'none'}."
        )
    variation = variation.for_setting(place.get() if is_attribute else arguments[name])
    setting = Setting(variation, "argument" if is_argument else "constant", type(bare))
    is_of_constructor = is_argument or (place.owner is bare and not factory.instance)
    if is_of_constructor and not (_is_only_stored(setting, factory) and is_attribute):
        return setting
    if factory.instance and _is_worked_into_others(type(bare), name):
        raise UsageError(
            f"{variation.key} cannot vary: the env's __init__ does more with it than store it, and "
            "a live env is never made anew. Do that only in reset()."
        )
    for end in (variation.first, variation.last):
        place.set(_typed(variation, end))
        env.reset(seed=0)
        if _Place.of(env, name).get() != end:
            raise UsageError(f"{variation.key} would have no effect: the env's reset() sets it.")
    return setting._replace(given_as="attribute")


def _is_only_stored(setting: Setting, factory: GymFactory) -> bool:
    """Whether assigning a value leaves an env just as making it with that value does.

    Refuses a setting that changes the spaces.
    """
    variation, digests, spaces = setting.variation, [], []
    for end in (variation.first, variation.last):
        with repeatably():
            env = make_with(factory, {setting: _typed(variation, end)})
        try:
            spaces.append((env.action_space, env.observation_space.shape))
            records = dict.fromkeys((*_RECORDS_OF_ARGUMENTS, variation.name))
            with mock.patch.dict(vars(env.unwrapped), records):
                digests.append(digest(env.unwrapped))
        finally:
            close_env(env)
    if spaces[0] != spaces[1]:
        raise UsageError(
            f"{variation.key} cannot vary: it changes the env's action space, or the shape of its "
            "observations, and a policy has one of each. Have it act within fixed spaces."
        )
    return digests[0] is not None and digests[0] == digests[1]


def _is_worked_into_others(kind: type, name: str) -> bool:
    """Whether a constructor does more with it than store it, as far as its source shows."""
    for constructor in filter(None, (vars(base).get("__init__") for base in kind.__mro__)):
        with contextlib.suppress(OSError, TypeError, SyntaxError):
            tree = ast.parse(textwrap.dedent(inspect.getsource(constructor)))
            nodes = [
                x for x in ast.walk(tree) if name in (getattr(x, "id", 0), getattr(x, "attr", 0))
            ]
            stores = sum(isinstance(getattr(node, "ctx", None), ast.Store) for node in nodes)
            is_argument = name in inspect.signature(constructor).parameters
            if len(nodes) - stores > (stores if is_argument else 0):
                return True
    return False


def _held_at(kind: type, name: str, value: float) -> contextlib.AbstractContextManager[Any]:
    """Within it, the attribute reads as `value`, whatever the constructor assigns."""
    return mock.patch.object(kind, name, property(lambda _: value, lambda *_: None), create=True)


def _arguments(factory: GymFactory, bare_class: type) -> dict[str, Any]:
    """The constructor's named arguments, with their present values."""
    entry_point = factory.registration.entry_point
    parameters = inspect.signature(entry_point if callable(entry_point) else bare_class).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return defaults | factory.registration.kwargs | factory.kwargs


def _typed(variation: Variation, value: float) -> float:
    return int(value) if variation.is_whole else float(value)


class _Place(NamedTuple):
    """Where a name such as `gravity` or `config.vehicles_count` leads, in the innermost layer."""

    owner: Any
    key: str

    @classmethod
    def of(cls, env: AnyEnv, name: str) -> "_Place":
        first, *rest = name.split(".")
        place = cls(next((each for each in layers_of(env) if hasattr(each, first)), None), first)
        for key in rest:
            place = cls(place.get(), key)
        return place

    def get(self) -> Any:
        if isinstance(self.owner, Mapping):
            return self.owner.get(self.key)
        return getattr(self.owner, self.key, None)

    def set(self, value: float) -> None:
        if isinstance(self.owner, MutableMapping):
            self.owner[self.key] = value
        else:
            setattr(self.owner, self.key, value)
