"""Randomizes the MuJoCo model inside a Gymnasium env. Workers import it, so it needs no torch."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlrun.sim.physics import Randomizer, parameters_of


def physical_parameters(env: gymnasium.Env[Any, Any]) -> tuple[str, ...]:
    mujoco, model = sys.modules.get("mujoco"), getattr(env.unwrapped, "model", None)
    return parameters_of(model) if mujoco and isinstance(model, mujoco.MjModel) else ()


class RandomizedPhysics:
    """Gives the env at `index` of a batch its factors for each episode."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], factors: Mapping[str, np.ndarray], index: int
    ) -> None:
        self._wrapped = env
        self._env: Any = env.unwrapped
        self._index = index
        self._randomizer = Randomizer(self._env.model, factors)

    def reset(self, episode_seed: int) -> tuple[Any, dict[str, Any]]:
        """Start an episode under its factors, and return what the env's `reset` does."""
        self.before_reset(episode_seed)
        return self._wrapped.reset(seed=episode_seed)

    def before_reset(self, episode_seed: int) -> None:
        import mujoco

        model = self._env.model
        self._randomizer.apply(self._index, episode_seed, functools.partial(getattr, model))
        mujoco.mj_setConst(model, self._env.data)


@contextlib.contextmanager
def quiet_about_own_models(registration: EnvSpec) -> Iterator[None]:
    """MuJoCo would warn of Gymnasium's model files once per env, and in a log file besides."""
    if not str(registration.entry_point).startswith("gymnasium.envs.mujoco"):
        yield
        return
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(
        lambda text: None if "deprecated" in text else warnings.warn(text, stacklevel=1)
    )
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
