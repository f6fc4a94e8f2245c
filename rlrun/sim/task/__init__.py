"""Batched torch tasks."""

from rlrun.sim.task.interface import Random, State, Task

__all__ = ["Random", "State", "Task"]
