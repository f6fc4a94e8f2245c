"""Finds the Gymnasium environment that a config names, and learns what it is like."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from rlrun.config.env import GymConfig
from rlrun.config.keys import spell
from rlrun.config.section import AUTO, Target
from rlrun.core.generators import repeatably
from rlrun.core.imports import import_object, require, search_current_folder
from rlrun.core.spaces import Space
from rlrun.errors import RlrunError, UsageError, describe
from rlrun.sim.blame import FAILURES, describe_failure, pass_on_stop
from rlrun.sim.contract import Spec
from rlrun.sim.gym.description import describe_env, observation_spaces, stated_period
from rlrun.sim.gym.factory import GymFactory, Wrapping, import_repeatably
from rlrun.sim.gym.layers import AnyEnv, close_env, layers_of
from rlrun.sim.gym.live import Instance, close_instances, open_instances
from rlrun.sim.gym.masks import random_steps
from rlrun.sim.gym.score import PASSIVE
from rlrun.sim.gym.settings import plan_settings, progress_hooks
from rlrun.sim.gym.state import is_atari
from rlrun.sim.hangs import Calls, watching_calls
from rlrun.variables.reach import Reach, is_trusted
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
    has_progress_hook: bool

    @classmethod
    def of(cls, factory: GymFactory, env: AnyEnv) -> "Stack":
        layers = layers_of(env)
        reach = Reach(layers)
        normalizes = any(isinstance(each, gymnasium.wrappers.NormalizeReward) for each in layers)
        is_configured = bool(factory.wrappers or factory.train_wrappers)
        return cls(
            factory,
            frozenset(reach.generators),
            SharedVariables(() if factory.instance else reach.variables),
            is_wrapped=is_configured or not all(isinstance(each, PASSIVE) for each in layers[1:]),
            hides_score=is_configured or normalizes,
            is_stock=reach.is_stock,
            is_self_contained=reach.libraries <= _DATA_LIBRARIES,
            has_progress_hook=bool(progress_hooks(env)),
        )


class GymSource:
    """Making one checks the config by making, and closing, one environment."""

    def __init__(self, config: GymConfig) -> None:
        self.config = config
        with self._explaining_failure():
            module, registration = _find(config.id)
            wrappers = load_wrappings("env.wrappers", config.wrappers)
            self.factory = GymFactory(module, registration, config.kwargs, wrappers)
            with self.trial_env(self._make_first, "while it was made") as (env, call):
                self.scored = Stack.of(self.factory, env)
                with self.scored.shared.set_aside():
                    self.spec = call(
                        describe_env,
                        env,
                        config,
                        self.scored.is_wrapped,
                        bool(self.factory.instance),
                    )
                    self.settings = call(plan_settings, config.variations, self.factory, env)
                self._render_options = _render_options(env.unwrapped, config)
                self.period_of_format_1 = (
                    self.spec.dt if config.dt or config.wrappers else stated_period(env)
                )
                is_slow_to_seed = is_atari(env.unwrapped)
        self.seeds_once = is_slow_to_seed if config.seed_once == AUTO else config.seed_once
        if self.factory.instance:
            self.spec = dataclasses.replace(
                self.spec, is_single=True, can_resume=False, widest_batch=1
            )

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
                _require_same_spaces(env, self.config, self.spec)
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
                call(next, steps := random_steps(env))
                while len(times) <= _TIMED_STEPS and sum(times) < _MOST_SECONDS_TIMING:
                    times.append(call(next, steps))
        except RlrunError:
            raise
        except FAILURES as error:  # the run itself will meet the fault, and report it in full
            pass_on_stop(error)
        return sorted(times)[len(times) // 2]

    def _make_first(self) -> AnyEnv:
        """An env that is to be the only one stays open, and the factory lends it from then on."""
        config, factory = self.config, self.factory
        key = repr((factory.registration.id, factory.kwargs))
        if key not in open_instances:
            if config.single:  # the one that is open may be the same device
                close_instances()
            env = factory.make_registered()
            if not (_is_exclusive(env, factory) if config.single == AUTO else config.single):
                return factory.wrap(env)
            open_instances[key] = Instance(env)
        if config.workers not in (AUTO, 0):
            raise UsageError(
                f"env.workers={config.workers} cannot be used with a single live env, which runs "
                "in the training process. Leave it out."
            )
        self.factory = dataclasses.replace(factory, instance=open_instances[key])
        return self.factory()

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


def _is_exclusive(first: AnyEnv, factory: GymFactory) -> bool:
    """Whether no second env can be made while the first is open."""
    if is_trusted(type(first.unwrapped)):
        return False
    try:
        close_env(factory.make_registered())
    except FAILURES as error:
        pass_on_stop(error)
        return True
    return False


def load_wrappings(key: str, entries: Sequence[str | Target]) -> tuple[Wrapping, ...]:
    with repeatably():
        return tuple(
            Wrapping(entry.target, import_object(key, entry.target), entry.kwargs)
            for entry in map(Target.of, entries)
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


def _require_same_spaces(env: AnyEnv, config: GymConfig, spec: Spec) -> None:
    for role, scored, training in (
        ("observation", spec.observations, observation_spaces(env, config)[0]),
        ("action", spec.actions, Space.of(env.action_space, "action")),
    ):
        if not scored.matches(training, role):
            raise UsageError(
                f"env.train_wrappers change the {role} space ({scored}) to another ({training}), "
                "but the policy is scored and delivered without them. Move the wrapper that does "
                "so to env.wrappers."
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
