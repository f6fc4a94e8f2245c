"""The torch side of every simulator that runs on the host and speaks NumPy."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from rlrun.core.actions import ActionLayout
from rlrun.core.noise import Noise
from rlrun.core.observations import CRITIC, MASK, VECTOR, ObservationLayout, Observations
from rlrun.core.spaces import Space
from rlrun.core.tensors import select_rows
from rlrun.sim.contract import Batch, Env, Spec, Transition
from rlrun.sim.exchange import Exchange


class HostEnv(Env):
    def __init__(self, spec: Spec, batch: Batch, exchange: Exchange) -> None:
        super().__init__()
        self.spec, self.batch, self.exchange = spec, batch, exchange
        self._obs_layout = ObservationLayout(spec.observations)
        self._critic_layout = ObservationLayout(Space(spec.critic_parts, None))
        self._action_layout = ActionLayout(spec.actions)
        self._outbound: list[tuple[Tensor, Tensor]] = []
        self._inbound: list[tuple[Tensor, Tensor]] = []
        self._actions = self._mirror(exchange.actions, self._outbound)
        self._observations = self._mirror(exchange.observations, self._inbound)
        self._finals = self._mirror(exchange.finals, self._inbound)
        self._masks = self._mirror([exchange.masks] if spec.actions.mask else [], self._inbound)
        outcome = [exchange.rewards, exchange.terminated, exchange.truncated]
        self._outcome = self._mirror(outcome, self._inbound)

    @abstractmethod
    def start_episodes(self) -> None:
        """Reset every env to its `episode_seed`, and write the observations."""

    @abstractmethod
    def step_active(self) -> None:
        """Step the active envs with the exchange's actions, and write what comes of it."""

    def reset(self, noise: Noise) -> Observations:
        self.exchange.seeds[:] = noise.env_seeds()
        self.exchange.episodes[:] = 0
        self.exchange.active[:] = True
        self.start_episodes()
        self._fetch()
        return self._encode(self._observations) | self._mask()

    def send(self, action: Tensor, noise: Noise) -> None:
        for part, values in zip(self._actions, self._action_layout.decode(action), strict=True):
            part.copy_(values)

    def simulate(self) -> None:
        for on_host, on_device in self._outbound:
            on_host.copy_(on_device)
        self.step_active()
        self._fetch()

    def receive(self, noise: Noise) -> Transition:
        reward, terminated, truncated = self._outcome
        obs, mask = self._encode(self._observations), self._mask()
        final_obs = select_rows(terminated | truncated, self._encode(self._finals), obs)
        return Transition(obs | mask, reward, terminated, truncated, final_obs | mask)

    def _encode(self, parts: list[Tensor]) -> Observations:
        if not self.spec.critic_parts:
            return self._obs_layout.encode(parts)
        own = len(self.spec.observations.leaves)
        for_critic = self._critic_layout.encode(parts[own:])[VECTOR]
        return self._obs_layout.encode(parts[:own]) | {CRITIC: for_critic}

    def _mask(self) -> Observations:
        return {MASK: self._masks[0]} if self._masks else {}

    def _fetch(self) -> None:
        for on_host, on_device in self._inbound:
            on_device.copy_(on_host)

    def _mirror(
        self, arrays: list[np.ndarray], copies: list[tuple[Tensor, Tensor]]
    ) -> list[Tensor]:
        """The arrays as tensors on the device. On the CPU they share memory and need no copies."""
        on_host = [torch.from_numpy(array) for array in arrays]
        on_device = [tensor.to(self.batch.device) for tensor in on_host]
        if self.batch.device.type != "cpu":
            copies += zip(on_host, on_device, strict=True)
        return on_device
