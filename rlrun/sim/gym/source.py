"""Finds the Gymnasium environment that a config names, and learns what it is like."""

import contextlib
import dataclasses
import numbers
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from rlrun.config.env import GymConfig, WrapperConfig
from rlrun.config.keys import spell
from rlrun.core.generators import repeatably
from rlrun.core.imports import import_object, require, search_current_folder
from rlrun.core.spaces import Space
from rlrun.errors import RlrunError, UsageError, describe
from rlrun.sim.blame import FAILURES, describe_failure, pass_on_stop
from rlrun.sim.contract import Spec
from rlrun.sim.gym.factory import (
    AnyEnv,
    GymFactory,
    Wrapping,
    close_env,
    import_repeatably,
    layers_of,
)
from rlrun.sim.gym.physics import physical_parameters
from rlrun.sim.gym.score import PASSIVE
from rlrun.sim.hangs import Calls, watching_calls
from rlrun.variables.reach import Reach
from rlrun.variables.shared import SharedVariables

_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}
# Libraries that keep nothing about an env out of sight, as a simulator's client does.
_DATA_LIBRARIES = {"pandas", "scipy", "torch"}
_TIMED_STEPS = 20
_MOST_SECONDS_TIMING = 0.05


class Stack(NamedTuple):
    """An env under the wrappers for scores, or under those for training, and what it needs."""

    factory: GymFactory
    generators: frozenset[str]  # the global ones that it may draw from
    shared: SharedVariables
    is_wrapped: bool  # in more than what every env has
    hides_score: bool  # whether a wrapper may hide the env's own reward or episodes
    is_stock: bool  # all of it is Gymnasium's own code
    is_self_contained: bool  # its attributes hold all of its state

    @classmethod
    def of(cls, factory: GymFactory, env: AnyEnv) -> "Stack":
        layers = layers_of(env)
        reach = Reach(layers)
        normalizes = any(isinstance(each, gymnasium.wrappers.NormalizeReward) for each in layers)
        is_configured = bool(factory.wrappers or factory.train_wrappers)
        return cls(
            factory,
            frozenset(reach.generators),
            SharedVariables(reach.variables),
            is_wrapped=is_configured or not all(isinstance(each, PASSIVE) for each in layers[1:]),
            hides_score=is_configured or normalizes,
            is_stock=reach.is_stock,
            is_self_contained=reach.libraries <= _DATA_LIBRARIES,
        )


class GymSource:
    """Making one checks the config by making, and closing, one environment."""

    def __init__(self, config: GymConfig) -> None:
        self.config = config
        with self._explaining_failure():
            module, registration = _find(config.id)
            wrappers = load_wrappings("env.wrappers", config.wrappers)
            self.factory = GymFactory(module, registration, config.kwargs, wrappers)
            with self.trial_env(self.factory, "while it was made") as (env, call):
                self.scored = Stack.of(self.factory, env)
                with self.scored.shared.set_aside():
                    self.spec = call(_describe, env, config, self.scored.is_wrapped)
                self.period_of_format_1 = (
                    self.spec.dt if config.dt or config.wrappers else _stated_period(env)
                )
                self._render_options = _render_options(env.unwrapped, config)

    @property
    def versioned_id(self) -> str:
        module, colon, _ = self.config.id.rpartition(":")
        return f"{module}{colon}{self.factory.registration.id}"

    @cached_property
    def training(self) -> Stack:
        """Found on demand, since a score needs neither the train wrappers nor their modules."""
        if not self.config.train_wrappers:
            return self.scored
        with self._explaining_failure():
            wrappers = load_wrappings("env.train_wrappers", self.config.train_wrappers)
            factory = dataclasses.replace(self.factory, train_wrappers=wrappers)
            with self.trial_env(factory, "while it was made") as (env, _):
                _require_same_spaces(env, self.spec)
                return Stack.of(factory, env)

    def rendering_factory(self) -> GymFactory:
        return dataclasses.replace(self.factory, kwargs=self.config.kwargs | self._render_options)

    @contextlib.contextmanager
    def trial_env(self, make: Callable[[], AnyEnv], doing: str) -> Iterator[tuple[AnyEnv, Calls]]:
        """An env to throw away, and the function through which to call it."""
        with repeatably(), watching_calls(self.config.timeout, doing) as call:
            env = call(make)
            try:
                yield env, call
            finally:
                call(close_env, env)

    @cached_property
    def seconds_per_step(self) -> float:
        """A rough figure, from a throwaway environment. Only the number of workers rests on it."""
        times = [0.0]
        trial = self.trial_env(self.factory, "while it was timed")
        try:
            with self.scored.shared.set_aside(), trial as (env, call):
                call(env.reset, seed=0)
                while len(times) <= _TIMED_STEPS and sum(times) < _MOST_SECONDS_TIMING:
                    action, start = env.action_space.sample(), time.perf_counter()
                    if any(call(env.step, action)[2:4]):
                        call(env.reset)
                    times.append(time.perf_counter() - start)
        except RlrunError:
            raise
        except FAILURES as error:  # the run itself will meet the fault, and report it in full
            pass_on_stop(error)
        return sorted(times)[len(times) // 2]

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        config = self.config
        try:
            yield
        except RlrunError:
            raise
        except FAILURES as error:
            pass_on_stop(error)
            given = "".join(
                f" with env.{name}={spell(config.model_dump()[name])}"
                for name in ("kwargs", "wrappers", "train_wrappers")
                if getattr(config, name)
            )
            is_lookup = isinstance(error, gymnasium.error.Error | ImportError)
            reason = describe(error) if is_lookup else describe_failure(error)
            raise UsageError(f"env.id={config.id} cannot be made{given}: {reason}") from error


def load_wrappings(key: str, entries: Sequence[str | WrapperConfig]) -> tuple[Wrapping, ...]:
    with repeatably():
        return tuple(
            Wrapping(entry.target, import_object(key, entry.target), entry.kwargs)
            for entry in map(WrapperConfig.of, entries)
        )


def _find(name: str) -> tuple[str, EnvSpec]:
    """The module that registers the id, if it names one, and the registration."""
    module, _, env_id = name.rpartition(":")
    search_current_folder()
    import_repeatably(module)
    namespace, task, version = parse_env_id(env_id)
    if version is None:
        env_id = get_env_id(namespace, task, find_highest_version(namespace, task))
    registration = gymnasium.spec(env_id)
    for package, (extra, needed) in _EXTRAS.items():
        if str(registration.entry_point).startswith(package):
            require(extra, needed)
    if _is_vector_env(registration.entry_point):
        raise UsageError(
            f"env.id={name} is a vector env. Register the single one instead, as its entry_point."
        )
    return module, registration


def _is_vector_env(entry_point: Any) -> bool:
    if isinstance(entry_point, str):
        import_repeatably(entry_point.partition(":")[0])
        entry_point = gymnasium.envs.registration.load_env_creator(entry_point)
    is_class = isinstance(entry_point, type)
    return entry_point is None or (is_class and issubclass(entry_point, gymnasium.vector.VectorEnv))


def _require_same_spaces(env: AnyEnv, spec: Spec) -> None:
    for role, scored, training in (
        ("observation", spec.observations, Space.of(env.observation_space, "observation")),
        ("action", spec.actions, Space.of(env.action_space, "action")),
    ):
        if not scored.matches(training, role):
            raise UsageError(
                f"env.train_wrappers change the {role} space ({scored}) to another ({training}), "
                "but the policy is scored and delivered without them. Move the wrapper that does "
                "so to env.wrappers."
            )


def _describe(env: AnyEnv, config: GymConfig, is_wrapped: bool) -> Spec:
    return Spec(
        Space.of(env.observation_space, "observation"),
        Space.of(env.action_space, "action"),
        dt=config.dt or _control_period(env, is_wrapped),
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


def _stated_period(env: AnyEnv) -> float | None:
    dt = env.get_wrapper_attr("dt") if env.has_wrapper_attr("dt") else None
    # Through its digits, or a float32 0.02 would make 40 ms a little more than two steps.
    return float(str(dt)) if isinstance(dt, numbers.Real) and float(dt) > 0 else None


def _control_period(env: AnyEnv, is_wrapped: bool) -> float | None:
    """A wrapper's own `dt`, or else the env's times the steps that one action is repeated for."""
    period, inner = _stated_period(env), env.unwrapped
    if not (period and is_wrapped) or period != _stated_period(inner):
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


def _time_limit(env: AnyEnv) -> int | None:
    """The outermost limit. A wrapper around it that repeats actions only shortens episodes."""
    for layer in reversed(layers_of(env)):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            return int(layer._max_episode_steps)
    return None
