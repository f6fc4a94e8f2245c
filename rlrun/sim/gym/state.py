"""An environment's lasting state: what outlives its episodes, such as a curriculum's level.

The env or a wrapper offers it with `state_dict()` and `load_state_dict(state)`.
"""

import operator
from typing import Any

from gymnasium import wrappers

from rlrun.sim.gym.layers import AnyEnv, layers_of
from rlrun.variables.plain import freeze, thaw

_LASTING_ATTRIBUTES = {
    wrappers.NormalizeReward: (
        "return_rms.mean",
        "return_rms.var",
        "return_rms.count",
        "discounted_reward",
    ),
    wrappers.NormalizeObservation: ("obs_rms.mean", "obs_rms.var", "obs_rms.count"),
    wrappers.MaxAndSkipObservation: ("_obs_buffer",),
}


class LastingState:
    """`with_generators` also keeps the random state, for an env that is seeded only once."""

    def __init__(self, env: AnyEnv, with_generators: bool = False) -> None:
        layers = layers_of(env)
        self._holders = {
            f"{depth}.{type(layer).__name__}": holder
            for depth, layer in enumerate(layers)
            if (holder := _holder(layer)) is not None
        }
        if with_generators:
            self._holders["generators"] = _Generators(layers[0])

    def save(self) -> dict[str, str]:
        states = {name: holder.state_dict() for name, holder in self._holders.items()}
        try:
            return {name: freeze(state) for name, state in states.items()}
        except TypeError as error:
            raise TypeError(f"in its state_dict(), {error}") from None

    def load(self, saved: dict[str, str]) -> None:
        for name, holder in self._holders.items():
            if name in saved:
                holder.load_state_dict(thaw(saved[name]))


def _holder(layer: Any) -> Any:
    # On the class, since a wrapper may pass unknown attributes on to its env.
    if hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict"):
        return layer
    known = (paths for kind, paths in _LASTING_ATTRIBUTES.items() if isinstance(layer, kind))
    return next((_Attributes(layer, paths) for paths in known), None)


class _Attributes:
    """Gives one of Gymnasium's wrappers the `state_dict` methods that it lacks."""

    def __init__(self, layer: Any, paths: tuple[str, ...]) -> None:
        self._layer, self._paths = layer, paths

    def state_dict(self) -> dict[str, Any]:
        return {path: operator.attrgetter(path)(self._layer) for path in self._paths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for path, value in state.items():
            owner, _, name = path.rpartition(".")
            setattr(getattr(self._layer, owner) if owner else self._layer, name, value)


def is_atari(bare_env: Any) -> bool:
    return any(kind.__module__.startswith("ale_py") for kind in type(bare_env).__mro__)


class _Generators:
    """An Atari emulator's generator can be saved only with the rest of its state."""

    def __init__(self, bare_env: Any) -> None:
        self._env = bare_env

    def state_dict(self) -> dict[str, Any]:
        state = {"np_random": self._env.np_random.bit_generator.state}
        if is_atari(self._env):
            state["emulator"] = self._env.clone_state(include_rng=True).serialize()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._env.np_random.bit_generator.state = state["np_random"]
        if is_atari(self._env):
            from ale_py import ALEState

            self._env.restore_state(ALEState(state["emulator"]))
