"""Keeps MuJoCo's messages on the console, and out of a log file in the user's folder."""

import contextlib
import sys
import warnings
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
    """Around the making of an env. What Gymnasium's model files use is not the user's to change."""
    is_gymnasiums = str(registration.entry_point).startswith("gymnasium.envs.mujoco")
    with _without_deprecations() if is_gymnasiums else contextlib.nullcontext():
        log_to_console_only()
        yield
    log_to_console_only()  # if only the env imported MuJoCo


@contextlib.contextmanager
def _without_deprecations() -> Iterator[None]:
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(
        lambda text: None if "deprecated" in text else warnings.warn(text, stacklevel=1)
    )
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
