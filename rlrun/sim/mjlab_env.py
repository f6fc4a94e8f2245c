"""Puts an mjlab task behind the contract. Its tensors never leave the device."""

import contextlib
import io
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import gymnasium
import mjlab.tasks  # noqa: F401 (registers the tasks)
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks import registry
from torch import Tensor

from rlrun.config.env import MjlabConfig
from rlrun.errors import UsageError
from rlrun.frames import CRITIC, Frame, FrameLayout
from rlrun.imports import import_object
from rlrun.noise import Noise
from rlrun.sim.contract import Batch, Env, Spec, Transition
from rlrun.spaces import Space
from rlrun.tensors import Buffers


def describe_task(config: MjlabConfig) -> Spec:
    device = "cuda:0" if torch.cuda.is_available() else "cpu"
    with contextlib.closing(_make(config, 1, device)) as env:
        groups = env.single_observation_space.spaces
        seen = {name: _as_gymnasium(space) for name, space in groups.items() if name != CRITIC}
        if CRITIC in groups and not getattr(groups[CRITIC], "shape", None):
            raise UsageError(f"The critic group of env.id={config.id} must concatenate its terms.")
        actions = gymnasium.spaces.Box(-np.inf, np.inf, env.single_action_space.shape)
        return Spec(
            Space.of(gymnasium.spaces.Dict(seen), "observation"),
            Space.of(actions, "action"),
            dt=env.step_dt,
            max_steps=env.max_episode_length,
            critic_width=int(np.prod(groups[CRITIC].shape)) if CRITIC in groups else 0,
        )


class MjlabEnv(Env):
    """mjlab gives final observations only if the caller does the resets, so this does them."""

    is_external = True

    def __init__(self, config: MjlabConfig, spec: Spec, batch: Batch) -> None:
        super().__init__()
        self.spec, self.batch = spec, batch
        self._frames = FrameLayout(spec.observations)
        with torch.device("cpu"):  # mjlab names its devices itself
            self._env = _make(config, batch.size, str(batch.device), batch.renders)
        blank = self._frames.blank(batch.size)
        if spec.critic_width:
            blank[CRITIC] = torch.zeros(batch.size, spec.critic_width)
        # Steps read fixed addresses, and mjlab reuses its own buffers within a step.
        self._frame, self._final = (dict(Buffers(blank).tensors) for _ in range(2))
        self._action = torch.zeros(batch.size, spec.actions.leaves[0].size)
        # A guard, and not the actions' scale, so it is applied here and is no bound of the space.
        self._action_limit = registry.load_rl_cfg(_task_id(config)).clip_actions or math.inf
        self._reward = torch.zeros(batch.size)
        self._terminated = torch.zeros(batch.size, dtype=torch.bool)
        self._truncated = torch.zeros_like(self._terminated)
        self._logged: dict[str, list[Any]] = defaultdict(lambda: [0.0, 0])
        self._random = _OwnRandomState(batch.device)

    def reset(self, noise: Noise) -> Frame:
        with self._random.active(), contextlib.redirect_stdout(io.StringIO()):
            observations, _ = self._env.reset(seed=noise.env_seeds()[0] % 2**31)
        self._write(self._frame, observations)
        return self._frame

    def send(self, command: Tensor, noise: Noise) -> None:
        self._action.copy_(command.clamp(-self._action_limit, self._action_limit))

    def simulate(self) -> None:
        with self._random.active():
            observations, reward, terminated, timed_out, extras = self._env.step(
                self._action.clone()
            )
            self._reward.copy_(reward)
            # In a finite-horizon task the time limit is a true end, with nothing to bootstrap.
            self._terminated.copy_(terminated | (timed_out & self._env.cfg.is_finite_horizon))
            self._truncated.copy_(timed_out)
            self._write(self._final, observations)
            self._write(self._frame, observations)
            self._note(extras)
            ended = (terminated | timed_out).nonzero()[:, 0]
            if len(ended):
                observations, extras = self._env.reset(env_ids=ended)
                self._write(self._frame, observations, ended)
                self._note(extras)

    def receive(self, noise: Noise) -> Transition:
        return Transition(self._frame, self._reward, self._terminated, self._truncated, self._final)

    def lost_state(self) -> str | None:
        return "mjlab cannot save its simulations" if self.batch.autoreset else None

    def get_extra_state(self) -> int:
        return int(self._env.common_step_counter)  # which mjlab's curricula follow

    def set_extra_state(self, state: int) -> None:
        self._env.common_step_counter = state

    def logs(self) -> dict[str, float]:
        means = {tag: float(total) / count for tag, (total, count) in self._logged.items()}
        self._logged.clear()
        return means

    def render(self) -> np.ndarray | None:
        picture: np.ndarray | None = self._env.render()
        return picture

    def close(self) -> None:
        self._env.close()

    def _write(self, frame: Frame, observations: Any, rows: Tensor | slice = slice(None)) -> None:
        values = self._frames.encode(self._frames.space.split(observations))
        if self.spec.critic_width:
            values[CRITIC] = observations[CRITIC].flatten(1)
        for key, value in values.items():
            frame[key][rows] = value[rows].to(frame[key].dtype)

    def _note(self, extras: dict[str, Any]) -> None:
        for tag, value in extras.get("log", {}).items():
            entry = self._logged[tag if "/" in tag else f"env/{tag}"]
            entry[0] = entry[0] + (value.float().mean() if isinstance(value, Tensor) else value)
            entry[1] += 1


class _OwnRandomState:
    """mjlab draws from torch's global generators. Apart, evaluation cannot alter training."""

    def __init__(self, device: torch.device) -> None:
        self._generators = [torch.default_generator]
        if device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[device.index])
        self._states = [generator.get_state() for generator in self._generators]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for index, generator in enumerate(self._generators):
            outside = generator.get_state()
            generator.set_state(self._states[index])
            self._states[index] = outside


def _task_id(config: MjlabConfig) -> str:
    module, _, task = config.id.rpartition(":")
    if module:
        import_object("env.id", module)
    if task not in registry.list_tasks():
        raise UsageError(
            f"env.id={config.id} is not an mjlab task: {', '.join(registry.list_tasks())}."
        )
    return task


def _make(config: MjlabConfig, size: int, device: str, renders: bool = False) -> Any:
    settings = registry.load_env_cfg(_task_id(config))
    settings.scene.num_envs, settings.auto_reset = size, False
    settings.seed = 0  # for what is drawn once, when the scene is built
    with contextlib.redirect_stdout(io.StringIO()), _OwnRandomState(torch.device(device)).active():
        return ManagerBasedRlEnv(settings, device, render_mode="rgb_array" if renders else None)


def _as_gymnasium(space: Any) -> gymnasium.Space[Any]:
    if hasattr(space, "spaces"):
        return gymnasium.spaces.Dict(
            {key: _as_gymnasium(part) for key, part in space.spaces.items()}
        )
    # mjlab's cameras give channels first, in [0, 1].
    low, high = (0.0, 1.0) if len(space.shape) == 3 else (-np.inf, np.inf)
    return gymnasium.spaces.Box(low, high, space.shape)
