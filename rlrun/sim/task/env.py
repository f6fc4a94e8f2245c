"""Puts a batched torch task behind the environment contract."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.config.env import TaskConfig
from rlrun.core.actions import ActionLayout
from rlrun.core.generators import ALL_GENERATORS, repeatably, seed_generators
from rlrun.core.imports import import_object
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, ObservationLayout, Observations
from rlrun.core.seeds import Stream, derive_seed
from rlrun.core.spaces import Space
from rlrun.core.tensors import Buffers, select_rows, shortcut_lookups
from rlrun.engine import exact_arithmetic
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch, Env, Spec, Transition
from rlrun.sim.task.interface import Random, State, Task
from rlrun.variables.attributes import Attributes, load_changes, save_changes
from rlrun.variables.shared import SharedVariables

# The env's own entries in a task's state.
_AGE = "<age>"
_PARAMETER = "<parameter>"

_GENERATORS = ALL_GENERATORS | {"cuda"}


def load_task(config: TaskConfig) -> Task:
    task_class = import_object("env.target", config.target)
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise UsageError(
            f"env.target={config.target} must be a subclass of rlrun.sim.Task. "
            "For a Gymnasium environment, use env=gym env.id=module:Id-v0."
        )
    if inspect.isabstract(task_class):
        missing = ", ".join(sorted(task_class.__abstractmethods__))
        raise UsageError(f"env.target={config.target} must define {missing}.")
    try:
        # What it draws for itself, such as a terrain, must be the same in every copy.
        with repeatably():
            task = task_class(**config.kwargs)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"env.kwargs={config.kwargs} do not suit {config.target}: {error}"
        ) from error
    for name in ("observation_space", "action_space", *task.physical_parameters):
        if not hasattr(task, name):
            raise UsageError(f"env.target={config.target} must have the attribute {name}.")
    return task


class TaskEnv(Env):
    """`shared` is what the task's code keeps on its class or module."""

    def __init__(
        self, make_task: Callable[[], Task], shared: SharedVariables, batch: Batch, dt: float | None
    ) -> None:
        super().__init__()
        self.batch = batch
        self._make_task, self._shared = make_task, shared
        self._task = task = make_task()
        vars(task).update({name: getattr(task, name) for name in batch.factors})
        self._attributes = Attributes(task)
        self._own_shared_values = shared.first_values() if batch.is_scored else []
        self._seeded_stream: Stream | None = None
        self._unrestored: list[str] = []
        self._obs_layout = ObservationLayout(Space.of(task.observation_space, "observation"))
        self._action_layout = ActionLayout(Space.of(task.action_space, "action"))
        self._action = torch.zeros(batch.size, self._action_layout.width)
        self._ranges = {
            name: getattr(task, name) * torch.tensor(factors, dtype=torch.float32)
            for name, factors in batch.factors.items()
        }
        self._dtypes: dict[str, torch.dtype] = {}
        self.state = Buffers(self._widest_start(Noise(batch.size, 1, batch.device)))
        critic = self._observe(self.state.tensors).get(CRITIC)
        self.spec = Spec(
            self._obs_layout.space,
            self._action_layout.space,
            dt=dt or task.dt,
            max_steps=task.max_steps,
            critic_width=0 if critic is None else critic.shape[1],
            is_external=False,
            widest_batch=4096,
        )
        shortcut_lookups(self)
        self.renew()  # the calls above were only to learn its shapes

    def reset(self, noise: Noise) -> Observations:
        self._seed_generators(noise)
        state = self._start(noise)
        self.state.assign(state)
        return self._observe(state)

    def send(self, action: Tensor, noise: Noise) -> None:
        self._action.copy_(action)

    def receive(self, noise: Noise) -> Transition:
        self._seed_generators(noise)
        # Copies, so that a task that writes in place, or returns what it was given, is safe.
        before = {key: value.clone() for key, value in self.state.tensors.items()}
        after, reward, terminated = self._step(before, noise)
        for key in _narrowed(before, after):
            raise self._misfit(key, before, after)
        after[_AGE] = before[_AGE] + 1
        if self.spec.max_steps is None:
            truncated = torch.zeros_like(terminated)
        else:
            truncated = after[_AGE] >= self.spec.max_steps
        final_obs = self._observe(after)
        # Without a reset, a finished env stays where it was: a task never sees a terminal state.
        restart = self._start(noise) if self.batch.autoreset else before
        after = select_rows(terminated | truncated, restart, after)
        obs = self._observe(after) if self.batch.autoreset else final_obs
        self.state.assign(after)
        return Transition(obs, reward, terminated, truncated, final_obs)

    def renew(self) -> None:
        if self._attributes.changed():
            with torch.device(self.batch.device), self._shared.set_aside():
                self._attributes.take_from(self._make_task())
        if self.batch.is_scored:
            self._own_shared_values = self._shared.first_values()
        else:
            self._shared.begin_training()

    def unrestored(self) -> list[str]:
        return self._unrestored

    def close(self) -> None:
        if not self.batch.is_scored:
            self._shared.end_training()

    def render(self) -> np.ndarray | None:
        first = {key: value[0].tolist() for key, value in _own(self.state.tensors).items()}
        return self._task.render(first)

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        save_changes(self._attributes, state, f"{prefix}attributes")
        save_changes(self._shared, state, f"{prefix}shared")

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        device = self.batch.device
        self._unrestored = load_changes(self._attributes, state, f"{prefix}attributes", device)
        self._unrestored += load_changes(self._shared, state, f"{prefix}shared", device)
        super()._load_from_state_dict(state, prefix, *rest)

    def _seed_generators(self, noise: Noise) -> None:
        """A task that draws from a global generator runs eagerly, and should repeat even so."""
        if noise.stream != self._seeded_stream:
            self._seeded_stream = noise.stream
            seed_generators(_GENERATORS, derive_seed(*noise.stream, "global"))
            self._shared.seed_generators(derive_seed(*noise.stream))

    def _widest_start(self, noise: Noise) -> State:
        """A first state, in types that can hold whatever `step` makes of it."""
        while True:
            before = self._start(noise)
            after, _, _ = self._step({key: each.clone() for key, each in before.items()}, noise)
            if not (narrowed := _narrowed(before, after)):
                return before
            for key in narrowed:
                # More bits change nothing for the task. A flag that became a number would.
                if not torch.can_cast(after[key].dtype, before[key].dtype):
                    raise self._misfit(key, before, after)
                self._dtypes[key] = torch.promote_types(before[key].dtype, after[key].dtype)

    def _start(self, noise: Noise) -> State:
        drawn = {
            _PARAMETER + name: torch.lerp(low, high, noise.uniform(f"randomize/{name}", 1)[:, 0])
            for name, (low, high) in self._ranges.items()
        }
        state = self._call(self._task.start, drawn, Random(noise, "start"))
        if not isinstance(state, Mapping) or not state:
            raise UsageError(f"{self._name('start')} must return a dict of tensors.")
        for key, value in state.items():
            self._check(value, "start", f"state '{key}'", rest=None)
        age = torch.zeros(self.batch.size, dtype=torch.int32, device=self.batch.device)
        widened = {key: state[key].to(dtype) for key, dtype in self._dtypes.items()}
        return {**state, **widened, **drawn, _AGE: age}

    def _step(self, before: State, noise: Noise) -> tuple[State, Tensor, Tensor]:
        action = self._action_layout.space.join(self._action_layout.decode(self._action))
        given = _own(before)
        result = self._call(self._task.step, before, given, action, Random(noise, "step"))
        if not (isinstance(result, tuple) and len(result) == 3 and isinstance(result[0], Mapping)):
            raise UsageError(f"{self._name('step')} must return (state, reward, terminated).")
        after, reward, terminated = result
        if after.keys() != given.keys():
            raise UsageError(
                f"{self._name('step')} returns the state keys {sorted(after)}, "
                f"but start() gave {sorted(given)}."
            )
        for key, value in after.items():
            self._check(value, "step", f"state '{key}'", before[key].shape[1:])
        self._check(reward, "step", "the reward", rest=())
        self._check(terminated, "step", "terminated", rest=())
        return {**before, **after}, reward.float(), terminated.bool()

    def _observe(self, state: State) -> Observations:
        space = self._obs_layout.space
        observation, critic = self._call(_both_observations, state, self._task, state)
        try:
            parts = space.split(observation)
        except ValueError as error:
            raise UsageError(f"In {self._name('observe')}, {error}.") from None
        for leaf, part in zip(space.leaves, parts, strict=True):
            self._check(part, "observe", f"'{leaf.name}'" if leaf.path else "a batch", leaf.shape)
        obs = self._obs_layout.encode(parts)
        for key, leaf in self._obs_layout.images.items():
            obs[key] = obs[key].to(getattr(torch, leaf.wire_dtype))
        if critic is not None:
            self._check(critic, "observe_for_critic", "a batch", rest=None)
            obs[CRITIC] = critic.reshape(self.batch.size, -1).float()
        return obs

    def _call(self, method: Callable[..., Any], state: State, *arguments: Any) -> Any:
        """Call the task, with each env's own value in place of every randomized parameter."""
        variables, nominal = vars(self._task), {}
        for name in self._ranges:
            nominal[name], variables[name] = getattr(self._task, name), state[_PARAMETER + name]
        outer = self._shared.exchange(self._own_shared_values) if self._own_shared_values else []
        try:
            with exact_arithmetic():
                return method(*arguments)
        finally:
            variables.update(nominal)
            if outer:
                self._own_shared_values = self._shared.exchange(outer)

    def _check(self, value: Any, method: str, what: str, rest: tuple[int, ...] | None) -> None:
        """Refuse wrong shapes, which would often broadcast silently into wrong results."""
        shape = value.shape if isinstance(value, Tensor) else ()
        if rest is not None and shape == (self.batch.size, *rest):
            return
        if rest is not None or shape[:1] != (self.batch.size,):
            wanted = ", ".join(["envs", *(["..."] if rest is None else map(str, rest))])
            got = f"the shape {list(shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise UsageError(
                f"{self._name(method)} must return {what} as a tensor of shape [{wanted}], "
                f"but for {self.batch.size} envs it gave {got}."
            )

    def _misfit(self, key: str, before: State, after: State) -> UsageError:
        return UsageError(
            f"{self._name('step')} returns state '{key}' as {after[key].dtype}, but start() gave "
            f"{before[key].dtype}, which cannot hold it. Give it one type in both."
        )

    def _name(self, method: str) -> str:
        return f"{type(self._task).__name__}.{method}()"


def _both_observations(task: Task, state: State) -> tuple[Any, Tensor | None]:
    own = _own(state)
    return task.observe(dict(own)), task.observe_for_critic(own)


def _narrowed(before: State, after: State) -> list[str]:
    """The state's keys whose new values have a wider type than their tensors."""
    return [
        key
        for key, old in before.items()
        if after[key].dtype != old.dtype
        and torch.promote_types(old.dtype, after[key].dtype) != old.dtype
    ]


def _own(state: State) -> State:
    return {key: value for key, value in state.items() if key[:1] != "<"}
