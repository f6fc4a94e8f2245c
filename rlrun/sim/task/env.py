"""Puts a batched torch task behind the environment contract."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, MASK, ObservationLayout, Observations
from rlrun.core.seeds import Stream, derive_seed
from rlrun.core.spaces import ACTION_MASK, Space
from rlrun.core.tensors import Buffers, Tensors, select_rows, shortcut_lookups
from rlrun.engine import exact_arithmetic, is_surely_false
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch, Env, Reports, Spec, Transition
from rlrun.sim.reporter import Reporter, tagged
from rlrun.sim.task.checks import Checks
from rlrun.sim.task.endings import Endings
from rlrun.sim.task.interface import Random, State, Task
from rlrun.sim.task.settings import Settings
from rlrun.sim.task.source import TaskSource
from rlrun.variables.attributes import Attributes, load_changes, save_changes

_AGE = "<age>"  # the env's own entries in a task's state begin with <

_GENERATORS = ALL_GENERATORS | {"cuda"}


class TaskEnv(Env):
    def __init__(self, source: TaskSource, batch: Batch) -> None:
        super().__init__()
        self.batch, self._source, self._shared = batch, source, source.shared
        self._task = task = source.make()
        self._progress = torch.ones(()) if batch.progress is None else batch.progress
        self._settings = Settings(task, source.variations, batch.factors)
        given = {name: getattr(task, name) for name in self._settings.names}
        if task.progress is Task.progress:  # a task may use the name for something of its own
            given["progress"] = self._progress
        vars(task).update(given)
        self._attributes = Attributes(task, ignored=given.keys() & {"progress"})
        self._own_shared_values = self._shared.first_values() if batch.is_scored else []
        self._seeded_stream: Stream | None = None
        self._unrestored: list[str] = []
        self._obs_layout = ObservationLayout(Space.of(task.observation_space, "observation"))
        self._action_layout = ActionLayout(self._action_space(source.config.action_mask))
        self._action = torch.zeros(batch.size, self._action_layout.width)
        self._checks = Checks(task, batch.size)
        self._has_metrics = _overrides(task, "metrics")
        self._dtypes: dict[str, torch.dtype] = {}
        state, tags = self._try_a_step(Noise(batch.size, 1, batch.device))
        self.state = Buffers(state)
        self._reporter = Reporter(tags, batch) if tags else None
        self._carries_over = _overrides(task, "start_next") and not batch.is_scored
        self.endings = Endings(state) if self._carries_over and not batch.autoreset else None

        critic = self._observe(self.state.tensors).get(CRITIC)
        self.spec = Spec(
            self._obs_layout.space,
            self._action_layout.space,
            dt=source.config.dt or task.dt,
            max_steps=task.max_steps,
            critic_width=0 if critic is None else critic.shape[1],
            is_external=False,
            tags=tags,
            widest_batch=4096,
        )
        self._is_stateless = not (self._attributes.changed() or self._shared)
        shortcut_lookups(self)
        self.renew()  # the calls above were only to learn its shapes

    def reset(self, noise: Noise) -> Observations:
        self._seed_generators(noise)
        state = self._start(noise)
        if self.endings:
            has_ending, endings = self.endings.take(noise.repeat)
            state = select_rows(has_ending, self._start(noise, endings), state)
        if self._reporter:
            self._reporter.begin_episodes()
        self.state.assign(state)
        return self._observe(state) | self._mask(state)

    def send(self, action: Tensor, noise: Noise) -> None:
        self._action.copy_(action)

    def receive(self, noise: Noise) -> Transition:
        self._seed_generators(noise)
        # Copies, so that a task that writes in place, or returns what it was given, is safe.
        before = {key: value.clone() for key, value in self.state.tensors.items()}
        after, reward, terminated, reported = self._step(before, noise)
        self._checks.require_room(before, after)

        after[_AGE] = before[_AGE] + 1
        if self.spec.max_steps is None:
            truncated = torch.zeros_like(terminated)
        else:
            truncated = after[_AGE] >= self.spec.max_steps
        done, final_obs = terminated | truncated, self._observe(after)
        if self._reporter:
            self._reporter.add_step(reported, done)
        if self.endings:
            self.endings.follow(after, done)

        obs = final_obs
        if not self.batch.autoreset:
            after = select_rows(done, before, after)  # so that a task never sees a terminal state
        elif not (self._is_stateless and is_surely_false(done)):
            restart = self._start(noise, after if self._carries_over else None)
            after = select_rows(done, restart, after)
            obs = self._observe(after)
        mask = self._mask(after)
        self.state.assign(after)
        return Transition(obs | mask, reward, terminated, truncated, final_obs | mask)

    def take_reports(self) -> Reports | None:
        return self._reporter.take() if self._reporter else None

    def renew(self) -> None:
        if self._attributes.changed():
            with torch.device(self.batch.device), self._shared.set_aside():
                self._attributes.take_from(self._source.make())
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
        if self._reporter:
            state[f"{prefix}reports"] = self._reporter.saved()

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        device = self.batch.device
        self._unrestored = load_changes(self._attributes, state, f"{prefix}attributes", device)
        self._unrestored += load_changes(self._shared, state, f"{prefix}shared", device)
        reports = state.pop(f"{prefix}reports", {})
        if self._reporter:
            self._reporter.restore(reports)
        super()._load_from_state_dict(state, prefix, *rest)

    def _seed_generators(self, noise: Noise) -> None:
        """A task that draws from a global generator runs eagerly, and should repeat even so."""
        if noise.stream != self._seeded_stream:
            self._seeded_stream = noise.stream
            seed_generators(_GENERATORS, derive_seed(*noise.stream, "global"))
            self._shared.seed_generators(derive_seed(*noise.stream))

    def _action_space(self, is_masked: bool) -> Space:
        actions = Space.of(self._task.action_space, "action")
        if not (is_masked and actions.counts):
            return actions
        if _overrides(self._task, "action_mask"):
            return dataclasses.replace(actions, mask="method")
        masked = dataclasses.replace(actions, mask="observation")
        return masked if self._obs_layout.space.leaves_of_mask(masked) else actions

    def _try_a_step(self, noise: Noise) -> tuple[State, tuple[str, ...]]:
        """A first state, in types that can hold whatever `step` makes of it, and the tags."""
        while True:
            before = self._start(noise)
            if mask := self._mask(before):
                self._action.copy_(self._action_layout.made_legal(self._action, mask[MASK]))
            copies = {key: each.clone() for key, each in before.items()}
            after, _, _, reported = self._step(copies, noise)
            if not (wider := self._checks.wider_types(before, after)):
                return before, tuple(reported)
            self._dtypes |= wider

    def _start(self, noise: Noise, ending: State | None = None) -> State:
        """`ending` is the last state of the episode before, if the task is to see it."""
        task, drawn, random = self._task, self._settings.draw(noise), Random(noise, "start")
        if ending is None:
            state = self._call(task.start, drawn, random)
            self._checks.first_state(state)
        else:
            state = self._call(task.start_next, drawn, _own(ending), random)
            self._checks.next_state(state, "start_next", _own(ending))
            self._checks.require_room(_own(ending), state, "start_next")
        age = torch.zeros(self.batch.size, dtype=torch.int32, device=self.batch.device)
        widened = {key: state[key].to(dtype) for key, dtype in self._dtypes.items()}
        return {**state, **widened, **drawn, _AGE: age}

    def _step(self, before: State, noise: Noise) -> tuple[State, Tensor, Tensor, Tensors]:
        """The next state, the reward, `terminated`, and what the task reports, by tag."""
        task, checks = self._task, self._checks
        action = self._action_layout.space.join(self._action_layout.decode(self._action))
        given = _own(before)
        result = self._call(task.step, before, given, action, Random(noise, "step"))
        if not (isinstance(result, tuple) and len(result) == 3 and isinstance(result[0], Mapping)):
            raise UsageError(f"{checks.name('step')} must return (state, reward, terminated).")

        after, reward, terminated = result
        checks.next_state(after, "step", _own(before))
        terms = checks.named(reward, "step") if isinstance(reward, Mapping) else {}
        if terms:
            reward = functools.reduce(torch.add, (term.float() for term in terms.values()))
        checks.shape(reward, "step", "the reward", rest=())
        checks.shape(terminated, "step", "terminated", rest=())
        metrics = {}
        if self._has_metrics:
            metrics = checks.named(self._call(task.metrics, before, dict(after)), "metrics")
        return {**before, **after}, reward.float(), terminated.bool(), tagged(terms, metrics)

    def _observe(self, state: State) -> Observations:
        observation, critic = self._call(_both_observations, state, self._task, state)
        obs = self._obs_layout.encode(self._checks.parts(observation, self._obs_layout.space))
        for key, leaf in self._obs_layout.images.items():
            obs[key] = obs[key].to(getattr(torch, leaf.wire_dtype))
        if critic is not None:
            self._checks.shape(critic, "observe_for_critic", "a batch", rest=None)
            obs[CRITIC] = critic.reshape(self.batch.size, -1).float()
        return obs

    def _mask(self, state: State) -> Observations:
        task, actions = self._task, self._action_layout.space
        if actions.mask is None:
            return {}
        if actions.mask == "method":
            method, mask = "action_mask", self._call(task.action_mask, state, _own(state))
        else:
            method, mask = "observe", self._call(task.observe, state, _own(state))[ACTION_MASK]
        if isinstance(mask, list | tuple):
            mask = torch.cat(list(mask), dim=1)
        self._checks.shape(mask, method, "the action mask", (actions.mask_width,))
        return {MASK: mask.bool()}

    def _call(self, method: Callable[..., Any], state: State, *arguments: Any) -> Any:
        """Call the task, with the values of the moment in place of all settings that vary."""
        variables, nominal = vars(self._task), {}
        if self._settings.names:
            values = self._settings.values(state, self._progress)
            nominal = {name: variables[name] for name in values}
            variables.update(values)
        outer = self._shared.exchange(self._own_shared_values) if self._own_shared_values else []
        try:
            with exact_arithmetic():
                return method(*arguments)
        finally:
            variables.update(nominal)
            if outer:
                self._own_shared_values = self._shared.exchange(outer)


def _overrides(task: Task, method: str) -> bool:
    """A task may also use the name for an attribute of its own."""
    own = getattr(task, method)
    return callable(own) and getattr(own, "__func__", None) is not getattr(Task, method)


def _both_observations(task: Task, state: State) -> tuple[Any, Tensor | None]:
    own = _own(state)
    return task.observe(dict(own)), task.observe_for_critic(own)


def _own(state: State) -> State:
    return {key: value for key, value in state.items() if key[:1] != "<"}
