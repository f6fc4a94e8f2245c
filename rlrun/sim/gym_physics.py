"""Randomizes the MuJoCo model inside a Gymnasium env. Workers import it, so it needs no torch."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

if TYPE_CHECKING:
    from rlrun.sim.physics import ScalableModel

# The names of MuJoCo's functions that compute from masses, friction or actuators.
_SIMULATES = re.compile(r"mj_(step|forward|inverse|fwd|rne|crb|comPos|subtreeVel|sensor)")


def physical_parameters(env: gymnasium.Env[Any, Any]) -> tuple[str, ...]:
    mujoco, model = sys.modules.get("mujoco"), getattr(env.unwrapped, "model", None)
    if not (mujoco and isinstance(model, mujoco.MjModel)):
        return ()
    from rlrun.sim.physics import parameters_of

    return parameters_of(model)


class RandomizedPhysics:
    """Gives the env at `index` of a batch its factors for each episode.

    An env's `reset` may draw masses of its own or build a new model, and then simulate and observe.
    So its code works on the model without the factors, and they are put on for each call that
    simulates or observes, and at the end for the episode.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], ranges: Mapping[str, np.ndarray], index: int
    ) -> None:
        self._env, self._ranges, self._index = env, ranges, index
        self._factors: dict[str, float] = {}
        self._scalable: ScalableModel | None = None
        self._is_scaled = False
        self._stand_ins = [
            (namespace, name, self._under_factors(function))
            for namespace, name, function in _physical_calls(env.unwrapped)
        ]

    def reset(self, episode_seed: int) -> tuple[Any, dict[str, Any]]:
        """Start an episode under its factors, and return what the env's `reset` does."""
        from rlrun.sim.physics import draw_factors

        self._take_off()
        self._factors = draw_factors(self._ranges, self._index, episode_seed)
        with contextlib.ExitStack() as stack:
            for stand_in in self._stand_ins:
                stack.enter_context(_replaced(*stand_in))
            start = self._env.reset(seed=episode_seed)
        self._put_on()
        return start

    def _under_factors(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._is_scaled:  # by an outer call
                return function(*args, **kwargs)
            self._put_on()
            try:
                return function(*args, **kwargs)
            finally:
                self._take_off()

        return call

    def _put_on(self) -> None:
        from rlrun.sim.physics import ScalableModel

        env: Any = self._env.unwrapped
        if self._scalable is None or self._scalable.model is not env.model:
            self._scalable = ScalableModel(env.model)
        self._scalable.put_on(self._factors)
        self._is_scaled = True

    def _take_off(self) -> None:
        if self._scalable:
            self._scalable.take_off()
        self._is_scaled = False


def _physical_calls(env: Any) -> Iterator[tuple[dict[str, Any], str, Callable[..., Any]]]:
    """Each function that reads the physics, with where the env looks it up and by which name."""
    modules = {"mujoco", *(base.__module__ for base in type(env).__mro__)}
    for namespace in (vars(sys.modules[module]) for module in modules & sys.modules.keys()):
        for name, value in namespace.items():
            if _SIMULATES.match(name) and callable(value):
                yield namespace, name, value
    for name in _methods_of_a_step(type(env)):
        yield vars(env), name, getattr(env, name)


def _methods_of_a_step(env_class: type) -> set[str]:
    """`step` and the methods that it calls, such as `_get_obs`, which may read the model."""
    found, waiting = set(), ["step"]
    while waiting:
        name = waiting.pop()
        versions = [vars(base).get(name) for base in env_class.__mro__]
        functions = [function for function in versions if inspect.isfunction(function)]
        if functions and name not in found and name != "reset":
            found.add(name)
            for function in functions:
                waiting += inspect.unwrap(function).__code__.co_names
    return found


@contextlib.contextmanager
def _replaced(namespace: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    original = {name: namespace[name]} if name in namespace else {}
    namespace[name] = value
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(original)
