"""Keeps MuJoCo's messages on the console, and out of a log file in the user's folder."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from gymnasium.envs.registration import EnvSpec


def log_to_console_only() -> None:
    """Does nothing in a process that has not imported MuJoCo."""
    if log_config := getattr(sys.modules.get("mujoco"), "MjLogConfig", None):
        config = log_config.get()
        config.logto_file = False
        config.set()


@contextlib.contextmanager
def quiet_about_own_models(registration: EnvSpec) -> Iterator[None]:
    """While an env is made, show each of MuJoCo's warnings once, and not for every copy of the env.

    Deprecations in Gymnasium's model files are not shown at all, since the user cannot fix them.
    """
    with warning_once(str(registration.entry_point).startswith("gymnasium.envs.mujoco")):
        yield
    log_to_console_only()  # in case the env's constructor imported MuJoCo


@contextlib.contextmanager
def warning_once(hides_deprecations: bool) -> Iterator[None]:
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        yield
        return
    log_to_console_only()
    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(
        lambda text: None if hides_deprecations and "deprecated" in text else _warn(text)
    )
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)


@functools.cache
def _warn(text: str) -> None:
    print(f"MuJoCo warns: {text}", file=sys.stderr)
