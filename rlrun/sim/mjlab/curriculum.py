"""Holds, saves and restores the curriculum of an mjlab env."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from mjlab.managers.curriculum_manager import NullCurriculumManager
from torch import Tensor

_TERRAIN = ("terrain_levels", "terrain_types", "env_origins")
_ADAPTIVE_SAMPLING = ("bin_failed_count",)  # of the motion-tracking command


def apply_present_stage(env: Any) -> None:
    """Let each term set what it would at a reset."""
    env.curriculum_manager.compute(env_ids=torch.arange(env.num_envs, device=env.device))


@contextlib.contextmanager
def held(env: Any) -> Iterator[None]:
    """Resets leave the curriculum where it is."""
    manager, env.curriculum_manager = env.curriculum_manager, NullCurriculumManager()
    try:
        yield
    finally:
        env.curriculum_manager = manager


def save(env: Any) -> dict[str, Any]:
    values = {key: getattr(owner, name) for key, owner, name in _progress(env)}
    return {
        key: value.to("cpu", copy=True) if isinstance(value, Tensor) else value
        for key, value in values.items()
    }


def restore(env: Any, saved: dict[str, Any]) -> list[str]:
    """Returns the terms that may have lost some of their progress."""
    _load(env, saved)
    apply_present_stage(env)
    _load(env, saved)  # undoes the promotions for episodes that were never played
    is_complete = all(key in saved for key, _, _ in _progress(env))
    # mjlab's own terms keep nothing else, while a user's may change anything in the env.
    return [
        name
        for name, term in _terms(env).items()
        if not (is_complete and term.__module__.startswith("mjlab."))
    ]


def _load(env: Any, saved: dict[str, Any]) -> None:
    for key, owner, name in _progress(env):
        present = getattr(owner, name)
        value = saved.get(key, present)
        if isinstance(value, Tensor):
            if isinstance(present, Tensor) and present.shape == value.shape:
                value = present.copy_(value)  # since others may hold it too
            value = value.to(env.device)
        setattr(owner, name, value)


def _progress(env: Any) -> Iterator[tuple[str, Any, str]]:
    """The numbers and tensors that say how far the curriculum is: a key, an object, a name."""
    owners = {"env": (env, ("common_step_counter",)), "terrain": (env.scene.terrain, _TERRAIN)}
    for name in env.command_manager.active_terms:
        owners[f"command/{name}"] = (env.command_manager.get_term(name), _ADAPTIVE_SAMPLING)
    for name, term in _terms(env).items():
        owners[f"term/{name}"] = (term, tuple(getattr(term, "__dict__", ())))
    for prefix, (owner, names) in owners.items():
        for name in names:
            if type(getattr(owner, name, None)) in (bool, int, float, Tensor):
                yield f"{prefix}/{name}", owner, name


def _terms(env: Any) -> dict[str, Any]:
    manager = env.curriculum_manager
    return {name: manager.get_term_cfg(name).func for name in manager.active_terms}
