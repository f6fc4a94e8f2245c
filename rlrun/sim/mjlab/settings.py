"""An mjlab task's own configs: that of its env, with the user's changes, and that of its PPO."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import mjlab.tasks  # noqa: F401 (registers the tasks)
from mjlab.tasks import registry

from rlrun.config.env import MjlabConfig
from rlrun.config.keys import flatten, spell
from rlrun.core.imports import import_object
from rlrun.errors import UsageError, describe

_SET_BY_RLRUN = {"scene.num_envs": "algo.num_envs", "seed": "seed", "auto_reset": "the algorithm"}


def training_settings(name: str) -> Any:
    return registry.load_rl_cfg(_task_id(name))


def own_batch_size(name: str) -> int:
    return registry.load_env_cfg(_task_id(name)).scene.num_envs


def env_settings(config: MjlabConfig) -> Any:
    settings = registry.load_env_cfg(_task_id(config.id))
    for key, value in flatten(config.kwargs).items():
        if key in _SET_BY_RLRUN:
            raise UsageError(f"env.kwargs.{key} has no effect: it follows {_SET_BY_RLRUN[key]}.")
        _assign(settings, key, value)
    return settings


def explain_failure(config: MjlabConfig, settings: Any, error: Exception) -> UsageError:
    blanks = [f"+env.kwargs.{key}=FILE" for key in _blank_files(settings)]
    hint = f" It needs {' '.join(blanks)}." if blanks else ""
    given = f" with env.kwargs={spell(config.kwargs)}" if config.kwargs else ""
    return UsageError(f"env.id={config.id} cannot be made{given}: {describe(error)}.{hint}")


def _task_id(name: str) -> str:
    module, _, task = name.rpartition(":")
    if module:
        import_object("env.id", module)
    if task not in registry.list_tasks():
        raise UsageError(f"env.id={name} is not an mjlab task: {', '.join(registry.list_tasks())}.")
    return task


def _assign(settings: Any, key: str, value: Any) -> None:
    owner, names = settings, key.split(".")
    for depth, name in enumerate(names):
        parts = _parts(owner)
        if name not in parts:
            place = ".".join(names[:depth]) or "the task's config"
            raise UsageError(
                f"env.kwargs.{key}: {place} has no {name}, only: {', '.join(map(str, parts))}."
            )
        if depth < len(names) - 1:
            owner = parts[name]
    present = parts[name]
    is_number = isinstance(present, int | float)
    if (is_number and isinstance(value, str | list)) or (_parts(present) and value is not None):
        kind = (
            "a number" if is_number else f"one of its parts, or null: {', '.join(_parts(present))}"
        )
        raise UsageError(f"env.kwargs.{key}={spell(value)} must set {kind}.")
    value = _as_tuples(value) if isinstance(present, tuple) else value
    if not isinstance(owner, dict):
        setattr(owner, name, value)
    elif value is None and dataclasses.is_dataclass(present):
        del owner[name]  # a term
    else:
        owner[name] = value


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _parts(value: Any) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return vars(value)
    return value if isinstance(value, dict) else {}


def _blank_files(settings: Any, prefix: str = "") -> Iterator[str]:
    for name, value in _parts(settings).items():
        if str(name).endswith("_file") and value == "":
            yield f"{prefix}{name}"
        yield from _blank_files(value, f"{prefix}{name}.")
