"""Imports that can fail for reasons that are the user's to fix."""

import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rlrun.core.user_code import blaming_user_code
from rlrun.errors import UsageError, describe


def require(extra: str, *modules: str) -> None:
    """Refuse, naming the install command, unless the modules of an extra are installed."""
    for module in modules:
        package = module.partition(".")[0]
        if importlib.util.find_spec(package) is None or importlib.util.find_spec(module) is None:
            raise UsageError(
                f"This needs {module}, which comes with the '{extra}' extra. "
                f'In the rlrun checkout, run: pip install ".[{extra}]"'
            )


def search_current_folder() -> None:
    """Let imports find the user's modules, which a console script otherwise cannot see."""
    folder = str(Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)


def import_object(key: str, name: str) -> Any:
    """The object that the config `key` names as `module:attribute`."""
    search_current_folder()
    try:
        with blaming_user_code(f"{key}={name} cannot be loaded"):
            return pkgutil.resolve_name(name)
    except UsageError:
        raise
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UsageError(
            f"{key}={name} cannot be loaded ({describe(error)}). "
            "Write module:Name, with the module installed or in the current folder."
        ) from error


def lazy_exports(modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name from its module on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(name)
        return getattr(importlib.import_module(modules[name]), name)

    return find
