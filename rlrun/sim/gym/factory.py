"""Makes a Gymnasium environment and its wrappers."""

import copy
import importlib
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlrun.core.generators import ALL_GENERATORS, repeatably, seed_generators
from rlrun.sim.gym.layers import AnyEnv
from rlrun.sim.gym.live import Instance
from rlrun.sim.mujoco.log import quiet_about_own_models


@dataclass(frozen=True)
class Wrapping:
    """An entry of `env.wrappers` or `env.train_wrappers`."""

    target: str
    wrapper: Callable[..., AnyEnv]
    kwargs: dict[str, Any]

    def __call__(self, env: AnyEnv) -> AnyEnv:
        kwargs = copy.deepcopy(self.kwargs)
        if self.wrapper is gymnasium.wrappers.ResizeObservation and "shape" in kwargs:
            kwargs["shape"] = tuple(kwargs["shape"])  # which it demands, and a config cannot hold
        return self.wrapper(env, **kwargs)


@dataclass(frozen=True)
class GymFactory:
    """Makes an environment in any process, even one that was registered in a notebook."""

    module: str
    registration: EnvSpec
    kwargs: dict[str, Any]
    wrappers: tuple[Wrapping, ...] = ()
    train_wrappers: tuple[Wrapping, ...] = ()
    instance: Instance | None = None  # which is lent out in place of a new env

    def __call__(self) -> AnyEnv:
        return self.wrap(self.make_registered())

    def wrap(self, env: AnyEnv) -> AnyEnv:
        for wrapping in (*self.wrappers, *self.train_wrappers):
            env = wrapping(env)
        return env

    def load(self) -> None:
        """Import the env's code, which may take long and is no part of `env.timeout`."""
        import_repeatably(self.module)
        if isinstance(entry_point := self.registration.entry_point, str):
            import_repeatably(entry_point.partition(":")[0])

    def make_registered(self) -> AnyEnv:
        """The env as `gymnasium.make` gives it."""
        if self.instance:
            return self.instance.lend()
        gymnasium.registry.setdefault(self.registration.id, self.registration)
        kwargs = {"disable_env_checker": True} | copy.deepcopy(self.kwargs)
        with quiet_about_own_models(self.registration):
            return gymnasium.make(self.registration.id, **kwargs)


def import_repeatably(module: str) -> None:
    """A table that a module draws as it is imported is then the same in every process."""
    if module:
        with repeatably():
            importlib.import_module(module)


def unpickle_user_code(path: list[str], module: str, pickled: bytes) -> Any:
    """In a new process, import what the parent did, from where it did and in the same order."""
    sys.path[:] = path
    import_repeatably(module)
    seed_generators(ALL_GENERATORS, 0)
    return pickle.loads(pickled)
