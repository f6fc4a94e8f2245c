"""Finds and makes the Gymnasium environment that a config names."""

import contextlib
import dataclasses
import importlib
import numbers
import time
from functools import cached_property
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlrun.config.env import GymConfig
from rlrun.config.keys import spell
from rlrun.errors import UsageError, describe
from rlrun.imports import import_object, require, search_current_folder
from rlrun.sim.contract import Spec
from rlrun.sim.gym_group import GymFactory
from rlrun.sim.gym_physics import physical_parameters
from rlrun.spaces import Space

_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}
_TIMED_STEPS = 20
_MOST_SECONDS_TIMING = 0.05


class GymSource:
    """Making one checks the config by making, and closing, one environment."""

    def __init__(self, config: GymConfig) -> None:
        self.config = config
        wrappers = [
            (import_object("env.wrappers", item), {})
            if isinstance(item, str)
            else (import_object("env.wrappers", item.target), item.kwargs)
            for item in config.wrappers
        ]
        try:
            self.factory = GymFactory(*_find(config.id), config.kwargs, tuple(wrappers))
            with contextlib.closing(self.factory()) as env:
                self.spec = _describe(env, config)
                self._render_options = _render_options(env.unwrapped, config)
        except UsageError:
            raise
        except Exception as error:
            options = [name for name in ("kwargs", "wrappers") if getattr(config, name)]
            given = "".join(
                f" with env.{name}={spell(config.model_dump()[name])}" for name in options
            )
            raise UsageError(
                f"env.id={config.id} cannot be made{given}: {describe(error)}"
            ) from error

    def rendering_factory(self) -> GymFactory:
        return dataclasses.replace(self.factory, kwargs=self.config.kwargs | self._render_options)

    @cached_property
    def seconds_per_step(self) -> float:
        """A rough figure, from a throwaway environment. Only the number of workers rests on it."""
        times = [0.0]
        # If the env fails, the run itself will meet the fault and report it in full.
        with contextlib.suppress(Exception, SystemExit), contextlib.closing(self.factory()) as env:
            env.reset(seed=0)
            while len(times) <= _TIMED_STEPS and sum(times) < _MOST_SECONDS_TIMING:
                action, start = env.action_space.sample(), time.perf_counter()
                if any(env.step(action)[2:4]):
                    env.reset()
                times.append(time.perf_counter() - start)
        return sorted(times)[len(times) // 2]


def _find(name: str) -> tuple[str, EnvSpec]:
    """The module that registers the id, if it names one, and the registration."""
    module, _, env_id = name.rpartition(":")
    search_current_folder()
    if module:
        importlib.import_module(module)
    registration = gymnasium.spec(env_id)
    for package, (extra, needed) in _EXTRAS.items():
        if str(registration.entry_point).startswith(package):
            require(extra, needed)
    return module, registration


def _describe(env: gymnasium.Env[Any, Any], config: GymConfig) -> Spec:
    if isinstance(env.unwrapped, gymnasium.vector.VectorEnv):
        raise UsageError(f"env.id={config.id} is a vector env. Register the single one instead.")
    return Spec(
        Space.of(env.observation_space, "observation"),
        Space.of(env.action_space, "action"),
        dt=config.dt or _control_period(env, bool(config.wrappers)),
        max_steps=_time_limit(env),
        frames_per_second=env.metadata.get("render_fps"),
        parameters=physical_parameters(env),
    )


def _render_options(env: Any, config: GymConfig) -> dict[str, Any]:
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        return {}
    options = {"render_mode": "rgb_array"}
    is_locomotion = type(env).__module__.startswith("gymnasium.envs.mujoco")
    if is_locomotion and not {"camera_id", "camera_name"} & config.kwargs.keys():
        cameras = [env.model.camera(index).name for index in range(env.model.ncam)]
        # The default camera stays put, and the robot soon leaves the picture.
        options |= {"camera_name": "track"} if "track" in cameras else {}
    return options


def _control_period(env: gymnasium.Env[Any, Any], is_wrapped: bool) -> float | None:
    """A wrapper's own `dt`, or else the env's times the steps that one action is repeated for."""
    dt, inner = env.get_wrapper_attr("dt") if env.has_wrapper_attr("dt") else None, env.unwrapped
    if not isinstance(dt, numbers.Real) or dt <= 0:
        return None
    # Through its digits, or a float32 0.02 would make 40 ms a little more than two steps.
    period = float(str(dt))
    if not is_wrapped or dt != getattr(inner, "dt", None):
        return period
    env.reset(seed=0)
    step, calls = inner.step, []

    def counted_step(action: Any) -> Any:
        calls.append(action)
        return step(action)

    vars(inner)["step"] = counted_step  # this env is thrown away afterwards
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    return period * len(calls) or None


def _time_limit(env: Any) -> int | None:
    """The outermost limit. A wrapper around it that repeats actions only shortens episodes."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return int(env._max_episode_steps)
        env = env.env
    return None
