"""The environment contract, and the adapters that put each kind of simulator behind it."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.sim.task import Random, State, Task

__all__ = ["Random", "State", "Task"]

# Worker processes import this package too, and start faster without torch.
__getattr__ = lazy_exports(dict.fromkeys(__all__, "rlrun.sim.task"))
