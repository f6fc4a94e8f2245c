"""Four of Gymnasium's v5 locomotion tasks, stepped as one `mujoco.batch.Batch`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mujoco
import mujoco.batch
import numpy as np
import torch

from rlrun.errors import RunError
from rlrun.sim.contract import Batch
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym.source import GymSource
from rlrun.sim.host import HostEnv
from rlrun.sim.mujoco.physics import Scaling, draw_factors

_HOPPER_LIMITS = np.array([0.2, *[100] * 9])  # its tilt, then its joints and all speeds


def _hopper_stands(qpos: np.ndarray, qvel: np.ndarray) -> Any:
    sizes = np.abs(np.concatenate([qpos[:, 2:], qvel], axis=1))
    return (sizes < _HOPPER_LIMITS).all(1) & (qpos[:, 1] > 0.7)


def _walker_stands(qpos: np.ndarray, qvel: np.ndarray) -> Any:
    return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2.0) & (np.abs(qpos[:, 2]) < 1.0)


@dataclass(frozen=True)
class _Rules:
    """The reward is forward speed, less the cost of control, plus 1 for each step standing."""

    control_cost: float
    start_noise: float
    hidden_positions: int = 1  # the leading entries of qpos that are not observed
    speed_clip: float = np.inf
    gaussian_start_speed: bool = False
    stands: Callable[[np.ndarray, np.ndarray], Any] | None = None


RULES = {
    "HalfCheetah-v5": _Rules(0.1, 0.1, gaussian_start_speed=True),
    "Hopper-v5": _Rules(1e-3, 5e-3, speed_clip=10, stands=_hopper_stands),
    "Walker2d-v5": _Rules(1e-3, 5e-3, speed_clip=10, stands=_walker_stands),
    "Swimmer-v5": _Rules(1e-4, 0.1, hidden_positions=2),
}


class MujocoEnv(HostEnv):
    """Takes its model, spaces and time limit from the Gymnasium env that it reproduces."""

    def __init__(self, source: GymSource, batch: Batch, threads: int) -> None:
        spec = source.spec
        super().__init__(spec, batch, Exchange(spec.observations, spec.actions, batch.size))
        self._source = source
        self._rules = RULES[source.config.id]
        with contextlib.closing(source.factory()) as env:
            original: Any = env.unwrapped
            self._model, self._substeps = original.model, original.frame_skip
        self._sims = mujoco.batch.Batch(self._model, batch.size, min(threads, batch.size))
        self._qpos, self._qvel, self._ctrl = map(self._sims.bind, ("qpos", "qvel", "ctrl"))
        # Copying this row resets an env without waking the thread pool.
        self._sims.reset(stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._rest_state = self._sims.state[0].copy()
        self._scaling = Scaling(self._model, batch.factors)
        self._all = np.arange(batch.size)

    def start_episodes(self) -> None:
        self._restart(self._all)
        self._observe(self.exchange.observations[0])

    def step_active(self) -> None:
        exchange, rules = self.exchange, self._rules
        (action,) = exchange.actions
        start = self._qpos[:, 0].copy()
        self._ctrl[:] = action
        try:
            active = None if self.batch.autoreset else exchange.active.nonzero()[0]
            self._sims.step(active, self._substeps)
        except mujoco.batch.SimulationError as error:
            raise RunError(str(error)) from error
        speed = (self._qpos[:, 0] - start) / self.spec.dt
        exchange.rewards[:] = speed - rules.control_cost * np.square(action).sum(1)
        if rules.stands:
            stands = rules.stands(self._qpos, self._qvel)
            exchange.rewards += stands
            exchange.terminated[:] = ~stands
        exchange.ages += exchange.active
        exchange.truncated[:] = exchange.ages >= self.spec.max_steps
        self._observe(exchange.observations[0])
        (ended,) = ((exchange.terminated | exchange.truncated) & exchange.active).nonzero()
        if len(ended):
            exchange.finals[0][ended] = exchange.observations[0][ended]
            if self.batch.autoreset:
                exchange.episodes[ended] += 1
                self._restart(ended)
                self._observe(exchange.observations[0])
            else:
                exchange.active[ended] = False

    def render(self) -> np.ndarray:
        self._viewer.set_state(self._qpos[0], self._qvel[0])
        return np.array(self._viewer.render())

    def close(self) -> None:
        if "_viewer" in vars(self):
            self._viewer.close()

    def get_extra_state(self) -> list[torch.Tensor]:
        return [torch.from_numpy(array.copy()) for array in self._saved_arrays()]

    def set_extra_state(self, state: list[torch.Tensor]) -> None:
        for array, saved in zip(self._saved_arrays(), state, strict=True):
            array[:] = saved.numpy()
        self._randomize(self._all)
        self.exchange.active[:] = True

    def _saved_arrays(self) -> list[np.ndarray]:
        return [self._sims.state, self.exchange.seeds, self.exchange.episodes, self.exchange.ages]

    @cached_property
    def _viewer(self) -> Any:
        return self._source.rendering_factory()().unwrapped

    def _observe(self, out: np.ndarray) -> None:
        rules = self._rules
        positions = self._model.nq - rules.hidden_positions
        out[:, :positions] = self._qpos[:, rules.hidden_positions :]
        out[:, positions:] = np.minimum(np.maximum(self._qvel, -rules.speed_clip), rules.speed_clip)

    def _restart(self, envs: np.ndarray) -> None:
        """Draws as Gymnasium does, so that a seed gives the same start in both."""
        noise, model = self._rules.start_noise, self._model
        self._randomize(envs)
        self._sims.state[envs] = self._rest_state
        for env in envs.tolist():
            generator = np.random.Generator(np.random.PCG64(self.exchange.episode_seed(env)))
            self._qpos[env] += generator.uniform(-noise, noise, model.nq)
            if self._rules.gaussian_start_speed:
                self._qvel[env] = noise * generator.standard_normal(model.nv)
            else:
                self._qvel[env] = generator.uniform(-noise, noise, model.nv)
        self.exchange.ages[envs] = 0

    def _randomize(self, envs: np.ndarray) -> None:
        if not self.batch.factors:
            return
        for env in envs:
            factors = draw_factors(self.batch.factors, env, self.exchange.episode_seed(env))
            for field, values in self._scaling.fields(factors).items():
                self._sims.expand(field)[env] = values
        self._sims.set_const(envs)
