"""Puts an mjlab task behind the contract. Its tensors never leave the device."""

import contextlib
import dataclasses
import gc
import io
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from rlrun.config.env import MjlabConfig
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, ObservationLayout, Observations
from rlrun.core.spaces import Space
from rlrun.core.tensors import Buffers, Tensors
from rlrun.errors import UsageError
from rlrun.sim.contract import Batch, Env, Reports, Spec, Transition
from rlrun.sim.mjlab import curriculum
from rlrun.sim.mjlab.settings import env_settings, explain_failure, training_settings
from rlrun.sim.mujoco.log import log_to_console_only
from rlrun.sim.reporter import Reporter, tagged


def describe_task(config: MjlabConfig) -> Spec:
    # On the CPU, since it is not yet known which GPU this process may use, if any.
    with contextlib.closing(_make(config, 1, "cpu")) as env:
        groups = env.single_observation_space.spaces
        for_actor, for_critic = _route_groups(config, list(groups))
        seen = gymnasium.spaces.Dict({name: _as_gymnasium(groups[name]) for name in for_actor})
        actions = gymnasium.spaces.Box(-np.inf, np.inf, env.single_action_space.shape)
        (action,) = Space.of(actions, "action").leaves
        clip = training_settings(config.id).clip_actions
        return Spec(
            Space.of(seen, "observation"),
            Space((dataclasses.replace(action, clip=float(clip) if clip else None),), None),
            tags=tuple(_reported(env)),
            dt=env.step_dt,
            max_steps=env.max_episode_length,
            critic_width=sum(
                gymnasium.spaces.flatdim(_as_gymnasium(groups[name])) for name in for_critic
            ),
        )


class MjlabEnv(Env):
    """Does the resets itself, since mjlab's auto-reset discards the final observations."""

    def __init__(self, config: MjlabConfig, spec: Spec, batch: Batch) -> None:
        super().__init__()
        self.spec, self.batch = spec, batch
        self._config = config
        self._obs_layout = ObservationLayout(spec.observations)
        self._build()
        _, self._for_critic = _route_groups(config, list(self._env.single_observation_space.spaces))
        # Steps read fixed addresses, and mjlab reuses its own buffers within a step.
        self._obs, self._final = (dict(Buffers(spec.blank(batch.size)).tensors) for _ in range(2))
        self._action = torch.zeros(batch.size, spec.actions.leaves[0].size)
        # Policies clip their own actions, unless they were stored without the clip.
        self._action_limit = spec.actions.leaves[0].clip or math.inf
        self._reward = torch.zeros(batch.size)
        self._terminated = torch.zeros(batch.size, dtype=torch.bool)
        self._truncated = torch.zeros_like(self._terminated)
        self._logged: dict[str, list[Any]] = defaultdict(lambda: [0.0, 0])
        self._reporter = Reporter(tuple(_reported(self._env)), batch)
        self._random = _OwnRandomState(batch.device)
        self._is_just_restored = False
        self._lost_terms: list[str] = []

    def reset(self, noise: Noise) -> Observations:
        with self._running(), contextlib.redirect_stdout(io.StringIO()):
            observations, _ = self._env.reset(seed=noise.env_seeds()[0] % 2**31)
            if self.batch.autoreset and not self.batch.is_scored:
                # As mjlab's own trainer does, so that the envs do not all time out together.
                self._env.episode_length_buf.random_(self._env.max_episode_length)
        self._reporter.begin_episodes()
        self._is_used, self._is_just_restored = True, False
        self._write(self._obs, observations)
        return self._obs

    def send(self, action: Tensor, noise: Noise) -> None:
        self._action.copy_(action.clamp(-self._action_limit, self._action_limit))

    def simulate(self) -> None:
        with self._running():
            observations, reward, terminated, timed_out, extras = self._env.step(
                self._action.clone()
            )
            self._reward.copy_(reward)
            # In a finite-horizon task the time limit is a true end, with nothing to bootstrap.
            self._terminated.copy_(terminated | (timed_out & self._env.cfg.is_finite_horizon))
            self._truncated.copy_(timed_out)
            self._write(self._final, observations)
            self._write(self._obs, observations)
            self._note(extras)
            self._reporter.add_step(_reported(self._env), terminated | timed_out)
            ended = (terminated | timed_out).nonzero()[:, 0]
            if len(ended):
                observations, extras = self._env.reset(env_ids=ended)
                self._write(self._obs, observations, ended)
                self._note(extras)

    def receive(self, noise: Noise) -> Transition:
        return Transition(self._obs, self._reward, self._terminated, self._truncated, self._final)

    def renew(self) -> None:
        """Any of a task's terms may remember earlier episodes, so only a new env is sure not to."""
        if self._is_used:
            self._env.close()
            del self._env
            gc.collect()  # its managers refer back to it, and it holds much of the device's memory
            self._build()

    def lost_state(self) -> str | None:
        terms = ", ".join(self._lost_terms)
        if terms:
            return (
                f"mjlab cannot save its simulations, nor all that the curriculum ({terms}) may "
                "have changed, which goes on from the step count and the numbers that were saved"
            )
        return "mjlab cannot save its simulations" if self.batch.autoreset else None

    def get_extra_state(self) -> dict[str, Any]:
        return curriculum.save(self._env)

    def set_extra_state(self, state: dict[str, Any] | int) -> None:
        if isinstance(state, int):  # as version 0.1 stored it
            state = {"env/common_step_counter": state}
        with self._random.active():
            self._lost_terms = curriculum.restore(self._env, state)
        self._is_just_restored = True

    def take_reports(self) -> Reports:
        """mjlab's own log is of the whole batch, so it goes under the first env in training."""
        logged = {} if self.batch.is_scored else self._logged
        first = {tag: (float(total), count) for tag, (total, count) in logged.items()}
        self._logged.clear()
        own, terms = Reports.of_envs([first]), self._reporter.take()
        padded = torch.nn.functional.pad(own.values, (0, self.batch.size - 1))
        return Reports(terms.tags + own.tags, torch.cat([terms.values.cpu(), padded], dim=1))

    def render(self) -> np.ndarray | None:
        picture: np.ndarray | None = self._env.render()
        return picture

    def close(self) -> None:
        self._env.close()

    def _build(self) -> None:
        batch = self.batch
        self._env = _make(
            self._config, batch.size, str(batch.device), batch.renders, batch.is_scored
        )
        self._is_used = False

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """Freezes the curriculum in evaluation, and during the first reset after a resume."""
        holds = self.batch.is_scored or self._is_just_restored
        with (
            self._random.active(),
            curriculum.held(self._env) if holds else contextlib.nullcontext(),
        ):
            yield

    def _write(
        self, obs: Observations, observations: Any, rows: Tensor | slice = slice(None)
    ) -> None:
        values = self._obs_layout.encode(self._obs_layout.space.split(observations))
        if self.spec.critic_width:
            values[CRITIC] = _flattened([observations[name] for name in self._for_critic])
        for key, value in values.items():
            obs[key][rows] = value[rows].to(obs[key].dtype)

    def _note(self, extras: dict[str, Any]) -> None:
        for tag, value in extras.get("log", {}).items():
            entry = self._logged[tag if "/" in tag else f"env/{tag}"]
            entry[0] = entry[0] + (value.float().mean() if isinstance(value, Tensor) else value)
            entry[1] += 1


class _OwnRandomState:
    """mjlab uses the global generators. With a copy per env, evaluation cannot alter training."""

    def __init__(self, device: torch.device) -> None:
        generators = [torch.default_generator]
        if device.type == "cuda":
            torch.cuda.init()  # which creates the GPUs' generators
            generators.append(torch.cuda.default_generators[device.index])
        self._accessors: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
            *((generator.get_state, generator.set_state) for generator in generators),
        ]
        self._states = [get_state() for get_state, _ in self._accessors]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for index, (get_state, set_state) in enumerate(self._accessors):
            outside = get_state()
            set_state(self._states[index])
            self._states[index] = outside


def _make(
    config: MjlabConfig, size: int, device: str, renders: bool = False, is_scored: bool = False
) -> Any:
    log_to_console_only()
    settings = env_settings(config)
    settings.scene.num_envs, settings.auto_reset = size, False
    settings.seed = 0  # for what is drawn once, when the scene is built
    with (
        torch.device("cpu"),  # mjlab names its devices itself
        contextlib.redirect_stdout(io.StringIO()),
        _OwnRandomState(torch.device(device)).active(),
    ):
        try:
            env = ManagerBasedRlEnv(settings, device, render_mode="rgb_array" if renders else None)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise explain_failure(config, settings, error) from error
        if is_scored:
            curriculum.apply_present_stage(env)
        return env


def _reported(env: Any) -> Tensors:
    """This step's reward terms and metrics."""
    rewards, metrics = env.reward_manager, env.metrics_manager
    # mjlab keeps each term as a rate.
    terms = rewards._step_reward * (env.step_dt if env.cfg.scale_rewards_by_dt else 1.0)
    values = metrics._step_values.T if metrics.active_terms else ()
    return tagged(
        dict(zip(rewards.active_terms, terms.T, strict=True)),
        dict(zip(metrics.active_terms, values, strict=True)),
    )


def _route_groups(config: MjlabConfig, groups: Sequence[str]) -> tuple[list[str], list[str]]:
    """The observation groups for the actor, and those that the critic gets besides the actor's."""
    routes = training_settings(config.id).obs_groups
    for_actor, for_critic = (list(routes.get(role, [role])) for role in ("actor", "critic"))
    # mjlab's default names these two groups, whether or not the task has them.
    if for_critic == ["critic"] and "critic" not in groups:
        for_critic = []
    if for_actor == ["actor"] and "actor" not in groups:
        others = [name for name in groups if name not in for_critic]
        for_actor = ["policy"] if "policy" in groups else others
    if missing := [name for name in for_actor + for_critic if name not in groups]:
        raise UsageError(
            f"The obs_groups of env.id={config.id} name {', '.join(missing)}, "
            f"but its observation groups are: {', '.join(groups)}."
        )
    return for_actor, [name for name in for_critic if name not in for_actor]


def _flattened(groups: Sequence[Tensor | Mapping[str, Tensor]]) -> Tensor:
    """One row per env. A group is a mapping if it does not concatenate its terms."""
    terms = [group.values() if isinstance(group, Mapping) else [group] for group in groups]
    return torch.cat([term.reshape(len(term), -1).float() for each in terms for term in each], 1)


def _as_gymnasium(space: Any) -> gymnasium.Space[Any]:
    if hasattr(space, "spaces"):
        return gymnasium.spaces.Dict(
            {key: _as_gymnasium(part) for key, part in space.spaces.items()}
        )
    # mjlab's cameras give channels first, in [0, 1].
    low, high = (0.0, 1.0) if len(space.shape) == 3 else (-np.inf, np.inf)
    return gymnasium.spaces.Box(low, high, space.shape)
