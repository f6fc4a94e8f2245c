"""Randomizes the MuJoCo model inside a Gymnasium env. Workers import it, so it needs no torch."""

import contextlib
import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rlrun.sim.blame import FAILURES, pass_on_stop
from rlrun.sim.gym.layers import layers_of
from rlrun.sim.gym.masks import random_steps
from rlrun.sim.mujoco.physics_calls import Binding, physics_readers, sets_physics
from rlrun.variables.reach import is_trusted

if TYPE_CHECKING:
    from rlrun.sim.mujoco.parameters import ScalableModel

_TRIAL_STEPS, _TRIAL_SECONDS = 2000, 1.0  # a robot may settle before its motors start


def physical_parameters(env: gymnasium.Env[Any, Any], may_step: bool = True) -> tuple[str, ...]:
    mujoco, model = sys.modules.get("mujoco"), getattr(env.unwrapped, "model", None)
    if not (mujoco and isinstance(model, mujoco.MjModel)):
        return ()
    from rlrun.sim.mujoco.parameters import parameters_of

    parameters = parameters_of(model)
    is_in_doubt = "motor_strength" in parameters and not is_trusted(type(env.unwrapped))
    if is_in_doubt and may_step and not _drives_actuators(env):
        return tuple(name for name in parameters if name != "motor_strength")
    return parameters


def _drives_actuators(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether any actuator exerts a force under random actions, and true in doubt."""
    deadline = time.monotonic() + _TRIAL_SECONDS
    try:
        for _ in itertools.islice(random_steps(env), _TRIAL_STEPS):
            data = getattr(env.unwrapped, "data", None)
            if data is None or data.actuator_force.any() or time.monotonic() > deadline:
                return True
    except FAILURES as error:  # the run itself will meet the fault, and report it in full
        pass_on_stop(error)
        return True
    return False


class RandomizedPhysics:
    """Scales the model of the env at `index` of a batch by its factors for each episode.

    An env's `reset` may draw its own masses or build a new model. So `reset` runs on the unscaled
    model, which is scaled only during the calls that simulate or observe, and once it returns.
    A `step` that sets such values too, as for fuel or a patch of ice, is run in the same way.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], ranges: Mapping[str, np.ndarray], index: int
    ) -> None:
        self._env, self._ranges, self._index = env, ranges, index
        self._factors: dict[str, float] = {}
        self._model: ScalableModel | None = None
        self._is_scaled = False
        self._patches = [
            reader._replace(function=self._on_scaled_model(reader.function))
            for reader in physics_readers(env.unwrapped)
        ]
        # Scaling at every step is slow, so only an env that needs it pays for it.
        if any(sets_physics(type(layer), "step") for layer in layers_of(env)):
            vars(env)["step"] = functools.partial(self._on_unscaled_model, env.step)

    def reset(self, episode_seed: int, is_seeded: bool = True) -> tuple[Any, dict[str, Any]]:
        """Start an episode with new factors, and return what the env's `reset` does."""
        from rlrun.sim.mujoco.parameters import draw_factors

        self._factors = draw_factors(self._ranges, self._index, episode_seed)
        seed = episode_seed if is_seeded else None
        observation, info = self._on_unscaled_model(self._env.reset, seed=seed)
        self._scale()
        return observation, info

    def _on_unscaled_model(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._unscale()
        with contextlib.ExitStack() as stack:
            for patch in self._patches:
                stack.enter_context(_patched(patch))
            return function(*args, **kwargs)

    def _on_scaled_model(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._is_scaled:  # by an outer call
                return function(*args, **kwargs)
            self._scale()
            try:
                return function(*args, **kwargs)
            finally:
                self._unscale()

        return call

    def _scale(self) -> None:
        from rlrun.sim.mujoco.parameters import ScalableModel

        env: Any = self._env.unwrapped
        if self._model is None or self._model.model is not env.model:
            self._model = ScalableModel(env.model)
        self._model.scale(self._factors)
        self._is_scaled = True

    def _unscale(self) -> None:
        if self._model:
            self._model.unscale()
        self._is_scaled = False


@contextlib.contextmanager
def _patched(patch: Binding) -> Iterator[None]:
    namespace, name, function = patch
    original = {name: namespace[name]} if name in namespace else {}
    namespace[name] = function
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(original)
