"""The environment contract, and the adapters that put each kind of simulator behind it."""

from typing import TYPE_CHECKING

from rlrun.core.imports import lazy_exports

if TYPE_CHECKING:
    from rlrun.sim.mujoco.servos import use_servos
    from rlrun.sim.mujoco.task import MujocoTask
    from rlrun.sim.task import Random, State, Task

__all__ = ["MujocoTask", "Random", "State", "Task", "use_servos"]

# Worker processes import this package too, and start faster without torch.
__getattr__ = lazy_exports(
    dict.fromkeys(("Random", "State", "Task"), "rlrun.sim.task")
    | {"MujocoTask": "rlrun.sim.mujoco.task", "use_servos": "rlrun.sim.mujoco.servos"}
)
