"""Puts a batched torch task behind the environment contract."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, MASK, ObservationLayout, Observations
from rlrun.core.seeds import Stream, derive_seed
from rlrun.core.spaces import ACTION_MASK, Space
from rlrun.core.symmetry import Mirror
from rlrun.core.tensors import Buffers, Tensors, select_rows, shortcut_lookups
from rlrun.engine import exact_arithmetic, is_surely_false
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch, Env, Reports, Spec, Transition
from rlrun.sim.reporter import Reporter, tagged
from rlrun.sim.task.checks import Checks
from rlrun.sim.task.endings import Endings
from rlrun.sim.task.interface import Random, State, Task
from rlrun.sim.task.mirror import find_mirror
from rlrun.sim.task.settings import Settings
from rlrun.sim.task.source import TaskSource, attributes_of
from rlrun.variables.attributes import load_changes, save_changes

AGE = "<age>"  # the env's own entries in a task's state begin with <

_GENERATORS = ALL_GENERATORS | {"cuda"}


class Outcome(NamedTuple):
    state: State
    reward: Tensor
    terminated: Tensor
    reported: Tensors  # by tag


class TaskEnv(Env):
    """`prepare` is for a subclass: it is called once the task is made, before its first trial."""

    def __init__(
        self, source: TaskSource, batch: Batch, prepare: Callable[[Noise], None] = lambda _: None
    ) -> None:
        super().__init__()
        self.batch, self._source, self._shared = batch, source, source.shared
        self._task = task = source.make()
        self._progress = torch.ones(()) if batch.progress is None else batch.progress
        own_factors = {
            key: x for key, x in batch.factors.items() if key in task.physical_parameters
        }
        self._settings = Settings(task, source.variations, own_factors)
        given = {name: getattr(task, name) for name in self._settings.names}
        if task.progress is Task.progress:  # a task may use the name for something of its own
            given["progress"] = self._progress
        vars(task).update(given)
        self._attributes = attributes_of(task, ignored=given.keys() & {"progress"})
        self._own_shared_values = self._shared.first_values() if batch.is_scored else []
        self._seeded_stream: Stream | None = None
        self._unrestored: list[str] = []
        self._obs_layout = ObservationLayout(Space.of(task.observation_space, "observation"))
        self._action_layout = ActionLayout(self._action_space(source.config.action_mask))
        self._action = torch.zeros(batch.size, self._action_layout.width)
        self._checks = Checks(task, batch.size)
        self._has_metrics = overrides(task, "metrics")
        self._dtypes: dict[str, torch.dtype] = {}
        prepare(noise := Noise(batch.size, 1, batch.device))
        state, tags = self._try_a_step(noise)
        self.state = Buffers(state)
        self._reporter = Reporter(tags, batch) if tags else None
        self._carries_over = overrides(task, "start_next") and not batch.is_scored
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
            mirror=self._mirror(),
        )
        self._is_stateless = not (self._attributes.changed() or self._shared)
        shortcut_lookups(self)
        self.renew()  # the calls above were only to learn its shapes

    def reset(self, noise: Noise) -> Observations:
        state = self._begin_episodes(noise)
        return self._observe(state) | self._mask(state)

    def send(self, action: Tensor, noise: Noise) -> None:
        self._action.copy_(action)

    def receive(self, noise: Noise) -> Transition:
        state, step, has_restarts = self._advance(noise)
        obs, mask = self._observe(state) if has_restarts else step.obs, self._mask(state)
        self.state.assign(state)
        return step._replace(obs=obs | mask, final_obs=step.final_obs | mask)

    def legal_action(self) -> Tensor:
        """For a trial of an env that was just made."""
        return self._action.clone()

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
        first = {key: value[0].tolist() for key, value in own_entries(self.state.tensors).items()}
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

    def _begin_episodes(self, noise: Noise) -> State:
        self._seed_generators(noise)
        state = self._start(noise)
        if self.endings:
            has_ending, endings = self.endings.take(noise.repeat)
            state = select_rows(has_ending, self._start(noise, endings), state)
        if self._reporter:
            self._reporter.begin_episodes()
        self.state.assign(state)
        return state

    def _advance(self, noise: Noise) -> tuple[State, Transition, bool]:
        """The state to go on from, the step up to any reset, and whether there may be one."""
        self._seed_generators(noise)
        # Copies, so that a task that writes in place, or returns what it was given, is safe.
        before = {key: value.clone() for key, value in self.state.tensors.items()}
        after, reward, terminated, reported = self._step(before, noise)
        self._checks.require_room(before, after)
        after[AGE] = before[AGE] + 1
        if self.spec.max_steps is None:
            truncated = torch.zeros_like(terminated)
        else:
            truncated = after[AGE] >= self.spec.max_steps
        done, final_obs = terminated | truncated, self._observe(after)
        if self._reporter:
            self._reporter.add_step(reported, done)
        if self.endings:
            self.endings.follow(after, done)

        step = Transition(final_obs, reward, terminated, truncated, final_obs)
        if not self.batch.autoreset:
            return select_rows(done, before, after), step, False  # it never sees a terminal state
        if self._is_stateless and is_surely_false(done):
            return after, step, False
        restart = self._start(noise, after if self._carries_over else None)
        return select_rows(done, restart, after), step, True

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
        if overrides(self._task, "action_mask"):
            return dataclasses.replace(actions, mask="method")
        masked = dataclasses.replace(actions, mask="observation")
        return masked if self._obs_layout.space.leaves_of_mask(masked) else actions

    def _mirror(self) -> Mirror | None:
        if not overrides(self._task, "mirror_image"):
            return None
        return find_mirror(self._task, self._obs_layout, self._action_layout)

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
            state = self._first_state(self._call(task.start, drawn, random))
            self._checks.first_state(state)
        else:
            state = self._first_state(
                self._call(task.start_next, drawn, own_entries(ending), random)
            )
            self._checks.next_state(state, "start_next", own_entries(ending))
            self._checks.require_room(own_entries(ending), state, "start_next")
        age = torch.zeros(self.batch.size, dtype=torch.int32, device=self.batch.device)
        widened = {key: state[key].to(dtype) for key, dtype in self._dtypes.items()}
        return {**state, **widened, **drawn, AGE: age}

    def _first_state(self, given: Any) -> Any:
        """What `start` gave, with anything that a subclass adds."""
        return given

    def _next_state(self, returned: State, before: State) -> State:
        """The same for `step`."""
        return returned

    def _decoded(self, action: Tensor) -> Any:
        return self._action_layout.space.join(self._action_layout.decode(action))

    def _step(self, before: State, noise: Noise) -> Outcome:
        task, checks = self._task, self._checks
        action = self._decoded(self._action)
        given = own_entries(before)
        result = self._call(task.step, before, given, action, Random(noise, "step"))
        if not (isinstance(result, tuple) and len(result) == 3 and isinstance(result[0], Mapping)):
            raise UsageError(f"{checks.name('step')} must return (state, reward, terminated).")

        after, reward, terminated = self._next_state(dict(result[0]), before), *result[1:]
        checks.next_state(after, "step", own_entries(before))
        terms = checks.named(reward, "step") if isinstance(reward, Mapping) else {}
        if terms:
            reward = functools.reduce(torch.add, (term.float() for term in terms.values()))
        checks.shape(reward, "step", "the reward", rest=())
        checks.shape(terminated, "step", "terminated", rest=())
        metrics = {}
        if self._has_metrics:
            metrics = checks.named(self._call(task.metrics, before, dict(after)), "metrics")
        return Outcome(
            {**before, **after}, reward.float(), terminated.bool(), tagged(terms, metrics)
        )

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
            method, mask = "action_mask", self._call(task.action_mask, state, own_entries(state))
        else:
            method, mask = (
                "observe",
                self._call(task.observe, state, own_entries(state))[ACTION_MASK],
            )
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


def overrides(task: Task, method: str) -> bool:
    """A task may also use the name for an attribute of its own."""
    own = getattr(task, method)
    return callable(own) and getattr(own, "__func__", None) is not getattr(Task, method)


def _both_observations(task: Task, state: State) -> tuple[Any, Tensor | None]:
    own = own_entries(state)
    return task.observe(dict(own)), task.observe_for_critic(own)


def own_entries(state: State) -> State:
    return {key: value for key, value in state.items() if key[:1] != "<"}
