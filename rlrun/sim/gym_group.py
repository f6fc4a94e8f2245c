"""Steps some of a batch's Gymnasium environments, in a worker or in the training process.

Workers import this module, so it does without torch and they start quickly.
"""

import copy
import importlib
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlrun.errors import RunError, describe
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym_physics import RandomizedPhysics, quiet_about_own_models
from rlrun.spaces import Space


@dataclass(frozen=True)
class GymFactory:
    """Makes an environment in any process, even one that was registered in a notebook."""

    module: str
    registration: EnvSpec
    kwargs: dict[str, Any]
    wrappers: tuple[tuple[Callable[..., Any], dict[str, Any]], ...]

    def __call__(self) -> gymnasium.Env[Any, Any]:
        if self.module:
            importlib.import_module(self.module)
        gymnasium.registry.setdefault(self.registration.id, self.registration)
        kwargs = {"disable_env_checker": True} | copy.deepcopy(self.kwargs)
        with quiet_about_own_models(self.registration):
            env = gymnasium.make(self.registration.id, **kwargs)
        for wrapper, wrapper_kwargs in self.wrappers:
            env = wrapper(env, **wrapper_kwargs)
        return env


@dataclass(frozen=True)
class GymSetup:
    """All that a process needs to run its share of a batch."""

    make: GymFactory
    observations: Space
    actions: Space
    size: int
    autoreset: bool
    factors: dict[str, np.ndarray]


class GymGroup:
    def __init__(self, setup: GymSetup, indices: range, exchange: Exchange) -> None:
        self._setup, self._exchange = setup, exchange
        self._envs: dict[int, Any] = {}
        self._physics: dict[int, RandomizedPhysics] = {}
        self._for_each(indices, self._make, "being made")

    def reset(self) -> None:
        self._for_each(self._envs, self._reset, "a reset")

    def step(self) -> None:
        envs = self._envs
        active = (
            envs if self._setup.autoreset else [env for env in envs if self._exchange.active[env]]
        )
        self._for_each(active, self._step, "a step")

    def replay(self, actions: Sequence[np.ndarray]) -> None:
        """Play each env's episode again, from [steps, envs, ...] actions that run up to now."""

        def replay_one(env: int) -> None:
            age = int(self._exchange.ages[env])
            self._reset(env)
            for step in range(len(actions[0]) - age, len(actions[0])):
                self._step(env, [leaf[step] for leaf in actions])

        self._for_each(self._envs, replay_one, "a replay")

    def render(self) -> np.ndarray | None:
        env = self._envs.get(0)
        return np.array(env.render()) if env and env.render_mode == "rgb_array" else None

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()

    def _for_each(self, envs: Any, call: Callable[[int], None], doing: str) -> None:
        busy = self._exchange.busy
        for env in envs:
            busy[env] = True
            try:
                call(env)
            except (Exception, SystemExit) as error:
                self._fail(env, doing, error)
            busy[env] = False

    def _fail(self, env: int, doing: str, error: BaseException) -> NoReturn:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise RunError(
            f"Env {env} failed in {doing}, {self._exchange.ages[env]} steps into its episode: "
            f"{describe(error)} (at {place.filename}:{place.lineno})"
        ) from error

    def _make(self, env: int) -> None:
        self._envs[env] = self._setup.make()
        if self._setup.factors:
            self._physics[env] = RandomizedPhysics(self._envs[env], self._setup.factors, env)

    def _reset(self, env: int) -> None:
        seed = self._exchange.episode_seed(env)
        if env in self._physics:
            observation, _ = self._physics[env].reset(seed)
        else:
            observation, _ = self._envs[env].reset(seed=seed)
        self._exchange.ages[env] = self._exchange.returns[env] = 0
        self._setup.observations.write_row(self._exchange.observations, env, observation)

    def _step(self, env: int, actions: Sequence[np.ndarray] | None = None) -> None:
        exchange = self._exchange
        action = self._setup.actions.row_as_sample(actions or exchange.actions, env)
        observation, reward, terminated, truncated, _ = self._envs[env].step(action)
        reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
        exchange.rewards[env] = reward
        exchange.returns[env] += reward
        exchange.terminated[env] = terminated = bool(terminated)
        exchange.truncated[env] = truncated = bool(truncated)
        exchange.ages[env] += 1
        self._setup.observations.write_row(exchange.observations, env, observation)
        if terminated or truncated:
            self._setup.observations.write_row(exchange.finals, env, observation)
            if self._setup.autoreset:
                exchange.episodes[env] += 1
                self._reset(env)
            else:
                exchange.active[env] = False
