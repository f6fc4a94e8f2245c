"""One Gymnasium environment of a batch, with all that makes its episodes repeatable."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.spaces import Space
from rlrun.sim.gym.attributes import OwnGenerators, attribute_fingerprints
from rlrun.sim.gym.digest import digest
from rlrun.sim.gym.factory import GymFactory, close_env
from rlrun.sim.gym.physics import RandomizedPhysics
from rlrun.sim.gym.score import Scorekeeper, Step, reward_source
from rlrun.sim.gym.state import LastingState
from rlrun.variables.shared import SharedVariables

# Odd and far from small numbers, so that neighbouring episode seeds share no step's seed.
_SEED_STRIDE = 0x9E3779B1
# Looking at an env's attributes takes a while, and a few envs show what all of them keep.
_INSPECTED_ENVS = 16
# A scored env that is made faster than this is simply made again.
_SECONDS_WORTH_REUSE = 0.05


@dataclass(frozen=True)
class GymSetup:
    """All that a process needs to run its share of a batch."""

    make: GymFactory
    observations: Space
    actions: Space
    size: int
    autoreset: bool
    is_scored: bool
    factors: dict[str, np.ndarray]
    generators: frozenset[str]  # the global ones that the env may draw from
    keeps_score: bool  # whether a wrapper may hide the env's own reward or episodes
    shares_variables: bool
    may_be_reused: bool  # for another score, if a reset makes it as it was when new


class Member:
    """Global generators are seeded before each call, so draws depend on no other env.

    In a scored batch it also has a copy of its own of what its class and module hold.
    """

    def __init__(self, setup: GymSetup, index: int, seed: int, shared: SharedVariables) -> None:
        self._setup, self._shared, self._seed = setup, shared, seed
        self._own_values = shared.first_values() if setup.is_scored else []
        self.scorekeeper: Scorekeeper | None = None
        if setup.generators:
            seed_generators(ALL_GENERATORS, seed)
        start = time.perf_counter()
        self.env = self._call(self._make)
        self._is_slow_to_make = time.perf_counter() - start > _SECONDS_WORTH_REUSE
        self._physics = RandomizedPhysics(self.env, setup.factors, index) if setup.factors else None
        # An env that needs no guard pays for none.
        is_guarded = setup.generators or shared.has_generators or self._own_values
        self.step: Callable[[Any], Step] = self._guarded_step if is_guarded else self.env.step
        self._lasting, self._own_generators = LastingState(self.env), OwnGenerators(self.env)
        self._at_start: dict[str, str] = {}
        self._is_as_made = True
        self._is_inspected = index < _INSPECTED_ENVS and not setup.is_scored
        self._first_attributes = attribute_fingerprints(self.env) if self._is_inspected else {}

    def reset(self, seed: int) -> tuple[Any, bool]:
        """The first observation, and whether the env itself began anew.

        A wrapper may end an episode, as at a lost life, while the env's own goes on.
        """
        keeper, self._seed = self.scorekeeper, seed
        resets = keeper.resets if keeper else 0
        # A replay needs no state for a new env, whose `state_dict` may not work before a reset.
        needs_state = not (self._is_as_made or self._setup.is_scored)
        before, self._is_as_made = self._lasting.save() if needs_state else {}, False
        self._own_generators.seed(seed)
        observation, _ = self._call(self._reset, seed)
        if keeper and keeper.resets == resets:
            return observation, False
        self._at_start = before
        return observation, True

    def digest(self, observation: Any) -> bytes | None:
        """A hash of all its state, or None if that cannot be had or costs more than a new env."""
        is_wanted = self._setup.may_be_reused and self._is_slow_to_make
        return digest(self.env, observation, self._own_values) if is_wanted else None

    def close(self) -> None:
        self._call(close_env, self.env)
        del self.step  # which may refer back to this member

    def save(self) -> dict[str, Any]:
        """The lasting state now and where a replay starts, and what to check that replay by."""
        attributes = attribute_fingerprints(self.env) if self._is_inspected else {}
        changed = dict(attributes.items() - self._first_attributes.items())
        changed |= self._shared.changes() if self._is_inspected else {}
        return {"now": self._lasting.save(), "at_start": self._at_start, "changed": changed}

    def load(self, state: dict[str, str]) -> None:
        self._lasting.load(state)
        self._is_as_made &= not state

    def unrestored(self, saved: dict[str, Any]) -> list[str]:
        """The attributes and shared variables that are not as they were saved."""
        if not saved["changed"]:
            return []
        present = attribute_fingerprints(self.env) | self._shared.changes()
        return [name for name, value in saved["changed"].items() if present.get(name) != value]

    def _make(self) -> Any:
        factory = self._setup.make
        env = factory.make_registered()
        if self._setup.keeps_score:
            self.scorekeeper = Scorekeeper(reward_source(env))
        for wrapping in factory.wrappers:
            env = wrapping(env)
        if self.scorekeeper:
            self.scorekeeper.follow(env, pays_own_reward=self._setup.is_scored)
        for wrapping in factory.train_wrappers:
            env = wrapping(env)
        return env

    def _reset(self, seed: int) -> Any:
        return self._physics.reset(seed) if self._physics else self.env.reset(seed=seed)

    def _guarded_step(self, action: Any) -> Step:
        self._seed += _SEED_STRIDE
        return self._call(self.env.step, action)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._setup.generators:
            seed_generators(self._setup.generators, self._seed)
        self._shared.seed_generators(self._seed)
        if not self._own_values:
            return function(*arguments)
        outer = self._shared.exchange(self._own_values)
        try:
            return function(*arguments)
        finally:
            self._own_values = self._shared.exchange(outer)
