"""Finds which of a torch task's physical parameters have any effect."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Noise
from rlrun.core.spaces import Space
from rlrun.sim.mujoco.task import MujocoTask, robot_of
from rlrun.sim.task.interface import Random, State, Task

# Unusual, so that a task's [envs, 3] is not mistaken for [3, envs] when its shapes are checked.
TRIAL_ENVS = 7


def has_effect(task: Task, name: str, value: float) -> bool:
    """Whether the value is not zero, and a state, observation, reward or ending depends on it.

    It follows the operators and not the values, so a parameter that matters only on a rare
    contact counts too. It steps `task`, which should be one to throw away.
    """
    values = value * torch.ones(TRIAL_ENVS)
    if not values.any():
        return False
    replaced = mock.patch.dict(vars(task), {name: values})
    with replaced, torch.no_grad(), _Dependents(values) as dependents:
        try:
            results = first_steps(task, 1)
        except Exception:
            return True  # it is read, and a run that randomizes it will report this error in full
    return dependents.has_left_torch or dependents.include(results)


def first_state(task: Task, noise: Noise) -> State:
    """In a trial, a robot has no physics, and stays as it was placed."""
    state = task.start(Random(noise, "start"))
    return (
        robot_of(task).completed(state, noise.num_envs) if isinstance(task, MujocoTask) else state
    )


def first_steps(task: Task, steps: int, seed: int = 0) -> list[Any]:
    """All that the task's methods return in its first steps, under random actions."""
    noise = Noise(TRIAL_ENVS, steps, torch.device("cpu")).draw(seed)
    layout = ActionLayout(Space.of(task.action_space, "action"))
    results: list[Any] = [state := first_state(task, noise)]
    for _ in range(steps):
        values, indices = noise.uniform("action", layout.width).tensor_split([layout.box_width], 1)
        indices = (indices * torch.tensor(layout.counts)).floor()
        action = torch.cat([layout.scale(2 * values - 1), indices], dim=1)
        action = layout.space.join(layout.decode(action))
        given = {key: value.clone() for key, value in state.items()}
        if isinstance(task, MujocoTask):
            results.append(task.control(given, action, Random(noise, "control")))
        after, reward, terminated = task.step(given, action, Random(noise, "step"))
        state = {**state, **after}
        results += [state, reward, terminated, task.observe(state)]
        noise.advance()
    return [*results, task.start_next(state, Random(noise.draw(seed, "next"), "start"))]


class _Dependents(TorchFunctionMode):
    """Keeps track of the tensors that are computed from `source`, and of views of them."""

    def __init__(self, source: Tensor) -> None:
        super().__init__()
        # Holding each tensor keeps its address from being used again.
        self._by_address = {_address(source): source}
        self.has_left_torch = False  # as a number or an array, which cannot be followed

    def include(self, values: Any) -> bool:
        return any(_address(tensor) in self._by_address for tensor in tensors_in(values))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.include([args, kwargs]):
            outputs = {_address(tensor): tensor for tensor in tensors_in(result)}
            self._by_address |= outputs
            self.has_left_torch |= not outputs
        return result


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
