"""Collects a fixed number of steps from envs that reset themselves, and stores them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from rlrun.algos.setup import Setup
from rlrun.core.noise import Noise, Random
from rlrun.core.observations import VECTOR, Observations
from rlrun.core.tensors import Tensors, lasting_zeros, select_rows
from rlrun.errors import UsageError
from rlrun.policy import Memory
from rlrun.policy.normalizer import Normalizer, Tally
from rlrun.rollout.collector import Collector
from rlrun.sim.contract import Transition

_BYTES_BESIDE_INPUTS = 140  # for each sample's reward, flags, values and so on


class Decision(NamedTuple):
    choice: Tensor
    memory: Memory  # for the next step
    stored: Tensors  # whatever else is to be kept of this step, a row per env


class Rollouts(Collector):
    """After `collect`, each tensor in `data` is [steps, envs, ...].

    It has `choice`, `reward`, `terminated` and `truncated`, and all that `act` and `after_step`
    store. Both are traced. The normalizers stay frozen until the iteration's end, so that
    learning starts from exactly the policy that acted.
    """

    def __init__(
        self,
        setup: Setup,
        num_envs: int,
        steps: int,
        act: Callable[[Observations, Memory, Random], Decision],
        after_step: Callable[[Transition, Memory], Tensors] = lambda *_: {},
        fresh_memory: Callable[[Observations], Memory] | None = None,
    ) -> None:
        policy, world_size = setup.policy, setup.ranks.size
        if num_envs % world_size:
            raise UsageError(
                f"algo.num_envs={num_envs} must be a multiple of the {world_size} ranks."
            )
        size = num_envs // world_size
        per_sample = 2 * policy.input_bytes + 16 * policy.head.outputs + _BYTES_BESIDE_INPUTS
        setup.reserve(2 * size * steps * per_sample)  # checking a compiled step takes a copy
        env = setup.make_env(size, autoreset=True)
        noise = Noise(size, steps, env.batch.device)
        super().__init__(env, policy, noise, "training", fresh_memory or policy.fresh_memory)
        self._setup, self._decide, self._also_stored = setup, act, after_step
        self.shape, self.most_steps = (steps, size), steps * num_envs
        self.data: Tensors = {}
        self._totals: Tensors = {}  # of each episode, after each step
        self._tallies: dict[str, Tally] = {}
        self.tally(VECTOR, policy.normalizer)

    def tally(self, key: str, normalizer: Normalizer | None) -> None:
        """Update a normalizer from this part of the observations, after each iteration."""
        if normalizer:
            self._tallies[key] = Tally(normalizer, self.env.batch.size)

    def collect(self) -> None:
        self._advance(self._noise.draw(*self._setup.clock.stream()).steps)

    def restart_episodes(self) -> None:
        noise = Noise(self.env.batch.size, 1, self.env.batch.device)
        self._begin_episodes(self.env.reset(noise.draw(*self._setup.clock.stream("start"))))
        self.watchdog.check()

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        self.watchdog.count_from(steps_done // (self.env.batch.size * self._setup.ranks.size))

    def conclude(self) -> Tensor:
        for tally in self._tallies.values():
            tally.commit(self._setup.ranks)
        ended = (self.data["terminated"] | self.data["truncated"]).double()
        totals = [ended, ended * self._totals["return"], ended * self._totals["length"]]
        return torch.stack([ended.new_full((), ended.numel()), *(each.sum() for each in totals)])

    def _act(self, obs: Observations, memory: Memory) -> tuple[Tensor, Memory]:
        decision = self._decide(obs, memory, _ActionRandom(self._noise))
        self._store(self.data, decision.stored | {"choice": decision.choice})
        for key, tally in self._tallies.items():
            tally.add(obs[key])
        return self.policy.head.action(decision.choice), decision.memory

    def _after_step(self, transition: Transition) -> None:
        memory, done = self.memory.tensors, transition.done
        outcome = {key: getattr(transition, key) for key in ("reward", "terminated", "truncated")}
        self._store(self.data, outcome | self._also_stored(transition, memory))
        totals = {"return": self.returns, "length": self.lengths}
        self._store(self._totals, totals)
        for total in totals.values():
            total.masked_fill_(done, 0)
        if memory:
            self.memory.assign(select_rows(done, self._fresh_memory(transition.obs), memory))

    def _store(self, storage: Tensors, values: Mapping[str, Tensor]) -> None:
        row = self._noise.row
        for key, value in values.items():
            if key not in storage:
                storage[key] = lasting_zeros(value, self._noise.steps)
            storage[key].index_copy_(0, row, value.unsqueeze(0))


class _ActionRandom(Random):
    """Numbers uniform and normal draws separately, so adding one kind never shifts the other."""

    def __init__(self, noise: Noise) -> None:
        super().__init__(noise, "action")
        self._counts = {"uniform": 0, "normal": 0}

    def _next_table(self, kind: str) -> str:
        self._counts[kind] += 1
        return self._name if self._counts[kind] == 1 else f"{self._name}/{self._counts[kind]}"
