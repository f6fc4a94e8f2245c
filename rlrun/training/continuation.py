"""Decides under which config a run that already has a folder goes on."""

import shlex
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from rlrun.config.keys import differing_keys, flatten, is_under, spell
from rlrun.config.parse import changed
from rlrun.config.schema import LENGTH_KEYS, MACHINE_KEYS, NEUTRAL_KEYS, Config
from rlrun.config.section import AUTO, settled
from rlrun.config.upgrade import (
    is_of_format_1,
    unrecorded_choices,
    upgraded_request,
    with_current_env,
)
from rlrun.core.machine import usable_cores
from rlrun.engine import compiler_identity
from rlrun.errors import UsageError
from rlrun.runs.checkpoints import Checkpoint
from rlrun.runs.folder import CONFIG, Run
from rlrun.runs.meta import describe_hardware
from rlrun.training.resources import Resources, all_have_device

_MODEL = "env.kwargs.model"  # of a MujocoTask, whose file may have moved
RESUME_KEYS = (*LENGTH_KEYS, *MACHINE_KEYS, "env.physics", *NEUTRAL_KEYS)


def recorded_config(run: Run) -> Config:
    return changed(run.config, unrecorded_choices(run.config_values))


def differences(run: Run, requested: Config) -> list[str]:
    """The keys in which a `train` command differs from both the run's request and its config."""
    ours, first, now = requested.plain(), _first_request(run), recorded_config(run).plain()
    extended = first | {key: now.get(key) for key in LENGTH_KEYS}
    from_each = (
        [key for key in differing_keys(theirs, ours) if not is_under(key, NEUTRAL_KEYS)]
        for theirs in (first, extended, now)
    )
    return min(from_each, key=len)


def require_same_request(run: Run, requested: Config) -> dict[str, Any]:
    """Refuse another config for this folder. Returns the neutral settings of the new command."""
    new, keys = flatten(requested.plain()), differences(run, requested)
    if not keys:
        own = flatten(run.config.plain())  # a stored Ant is Gymnasium's, which has other keys
        neutral = [key for key in new if is_under(key, NEUTRAL_KEYS)]
        return {key: new[key] for key in neutral if key in own or not key.startswith("env.")}
    old = flatten(_first_request(run))
    keys = [key for key in keys if key.endswith(".name")] or keys
    listed = ", ".join(
        f"{key} is {spell(old.get(key))}, not {spell(new.get(key))}" for key in keys[:4]
    )
    fix = "Choose another folder."
    if all(is_under(key, RESUME_KEYS) for key in keys):
        overrides = " ".join(f"{key}={spell(new[key])}" for key in keys)
        fix = f"To go on with it, run: rlrun resume {shlex.quote(str(run))} {overrides}"
    raise UsageError(f"{run} holds a run with another config ({listed}). {fix}")


def check_resume_keys(changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if not is_under(key, RESUME_KEYS) and key != _MODEL:
            raise UsageError(
                f"{key}={spell(value)} cannot change in a run that has begun; only "
                f"{', '.join(RESUME_KEYS)} can. For a new run that starts from this one's "
                "policy, use: rlrun train init_from=RUN"
            )


def continued_config(
    run: Run,
    changes: Mapping[str, Any],
    checkpoint: Checkpoint | None,
    resources: Resources,
) -> Config:
    """The recorded config with `changes`, adapted to what this machine has."""
    recorded = recorded_config(run)
    if checkpoint:
        _check_checkpoint(run, recorded, checkpoint, resources)
    if _MODEL in changes:
        changes = {**changes, _MODEL: _moved_model(recorded, changes[_MODEL])}
    config = changed(recorded, changes)
    if checkpoint and config.steps != recorded.steps and config.steps <= checkpoint["step"]:
        raise UsageError(
            f"steps={config.steps} is the run's total, and it has already made "
            f"{checkpoint['step']:,}. Give a larger number."
        )
    if "backend" in changes:
        changes = {"compile": True, **changes}
    config = changed(config, _fallbacks(run, config, resources) | dict(changes))
    if config.device != recorded.device:
        precision = _first_request(run).get("precision", AUTO)
        anew = {"compile": AUTO, "backend": AUTO, "threads": AUTO, "precision": precision}
        config = changed(config, anew | dict(changes))
    return config


def note_if_inexact(
    run: Run, config: Config, resources: Resources, note: Callable[[str], None]
) -> None:
    """Say so if the rest of the run will round differently than its first part would have."""
    recorded, meta = recorded_config(run), run.meta
    hardware = describe_hardware(resources.device(config.device))
    moved = [
        f"{key}={spell(getattr(config, key))} in place of {spell(getattr(recorded, key))}"
        for key in MACHINE_KEYS
        if getattr(config, key) != getattr(recorded, key)
        and (key != "backend" or config.compile == recorded.compile)
    ]
    if any(meta["hardware"][key] != hardware[key] for key in ("cpu", "instructions", "gpu")):
        moved.append("another processor")
    if meta["versions"]["torch"] != metadata.version("torch"):
        moved.append("another version of torch")
    if moved:
        note(f"The run goes on with {', '.join(moved)}, so its result is no longer bit-exact.")


def _moved_model(recorded: Config, new: Any) -> str:
    old = Path(str(recorded.env.kwargs.get("model")))
    path = Path(str(new)).expanduser().absolute()
    if recorded.env.kind != "task" or not old.is_absolute() or (old.exists() and old != path):
        raise UsageError(
            f"{_MODEL}={spell(new)} cannot change in a run that has begun, unless a MujocoTask's "
            "file has moved. For a new run that starts from this one's policy, use: rlrun train "
            "init_from=RUN"
        )
    return str(path)


def _first_request(run: Run) -> dict[str, Any]:
    return upgraded_request(run.meta.get("requested", {}))


def _fallbacks(run: Run, config: Config, resources: Resources) -> dict[str, Any]:
    fallbacks: dict[str, Any] = {}
    if not all_have_device(config.device, resources):
        fallbacks["device"] = "cuda" if all_have_device("cuda", resources) else "cpu"
    if config.compile is True and config.device == "cpu" and compiler_identity() is None:
        fallbacks["compile"] = False
    # More threads than cores is kept if that is how the run began.
    has_fewer_cores = usable_cores() < run.meta["hardware"]["usable_cores"]
    if has_fewer_cores and config.threads != AUTO and settled(config.threads) > usable_cores():
        fallbacks["threads"] = usable_cores()
    return fallbacks


def _check_checkpoint(
    run: Run, recorded: Config, checkpoint: Checkpoint, resources: Resources
) -> None:
    stored = with_current_env(checkpoint["config"])
    saved = flatten(stored)
    # A resume may have upgraded the config, and have been killed before its first checkpoint.
    is_upgraded = is_of_format_1(checkpoint["config"]) and not is_of_format_1(run.config_values)
    may_differ = (*RESUME_KEYS, _MODEL, *(("latency", "randomize") if is_upgraded else ()))
    for key in differing_keys(stored, recorded.plain()):
        is_settled_later = key == "episode_cap" and recorded.episode_cap == AUTO
        if key in saved and not is_under(key, may_differ) and not is_settled_later:
            raise UsageError(
                f"{run.path / CONFIG} was edited: the run was trained with "
                f"{key}={spell(saved[key])}. Put that back."
            )
    if len(checkpoint["ranks"]) != resources.ranks.size:
        raise UsageError(
            f"{run} was trained by {len(checkpoint['ranks'])} process(es) and must go on with as "
            f"many, not {resources.ranks.size}. init_from=RUN starts a new run from it."
        )
