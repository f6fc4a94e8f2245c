"""A Gymnasium environment as a stack of layers."""

from typing import Any

import gymnasium

AnyEnv = gymnasium.Env[Any, Any]


def close_env(env: AnyEnv) -> None:
    """Also drop the hooks on its layers, whose reference cycles would keep it in memory."""
    env.close()
    for layer in layers_of(env):
        vars(layer).pop("step", None)
        vars(layer).pop("reset", None)


def layers_of(env: Any) -> list[Any]:
    """The bare env, and then its wrappers."""
    return [*layers_of(env.env), env] if isinstance(env, gymnasium.Wrapper) else [env]
