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
from rlrun.sim.gym.factory import GymFactory
from rlrun.sim.gym.info import InfoTally
from rlrun.sim.gym.layers import close_env, layers_of
from rlrun.sim.gym.live import Lease
from rlrun.sim.gym.masks import read_mask
from rlrun.sim.gym.physics import RandomizedPhysics
from rlrun.sim.gym.score import Scorekeeper, Step, reward_source
from rlrun.sim.gym.settings import (
    Setting,
    Values,
    assign,
    for_constructor,
    make_with,
    progress_hooks,
)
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
    settings: tuple[Setting, ...]
    seeds_once: bool


class Member:
    """Global generators are seeded before each call, so draws depend on no other env.

    In a scored batch it also has a copy of its own of what its class and module hold.
    """

    def __init__(
        self, setup: GymSetup, index: int, seed: int, shared: SharedVariables, values: Values
    ) -> None:
        """`values` are those of its first episode's settings."""
        self._setup, self._index, self._shared, self._seed = setup, index, shared, seed
        self._own_values = shared.first_values() if setup.is_scored else []
        self.tally = InfoTally()
        self._at_start: dict[str, str] = {}
        self._progress_at_resets: list[float] = []  # since the env itself began anew
        self._is_as_made = True
        self._is_inspected = index < _INSPECTED_ENVS and not setup.is_scored
        self._open(values)

    def reset(self, seed: int, progress: float) -> tuple[Any, Any, bool]:
        """The first observation and info, and whether the env itself began anew.

        A wrapper may end an episode, as at a lost life, while the env's own goes on.
        """
        setup, self._seed = self._setup, seed
        # A replay needs no state for a new env, whose `state_dict` may not work before a reset.
        before = {} if self._is_as_made or setup.is_scored else self._lasting.save()
        if setup.settings or self._progress_hooks:
            self._apply_settings(progress, before)
        keeper = self.scorekeeper
        resets = keeper.resets if keeper else 0
        self._own_generators.seed(seed)
        is_seeded, self._is_as_made = self._is_as_made or not setup.seeds_once, False
        observation, info = self._call(self._reset, seed, is_seeded)
        self.tally.begin_episode(info)
        began_anew = not (keeper and keeper.resets == resets)
        if began_anew:
            self._at_start, self._progress_at_resets = before, []
        self._progress_at_resets.append(progress)
        return observation, info, began_anew

    def write_mask(self, mask: np.ndarray, observation: Any, info: Any) -> None:
        """A mask holds until the env gives another."""
        given = self._call(read_mask, self._setup.actions, self.env, observation, info)
        if given is not None:
            mask[:] = given

    def end_episode(self) -> None:
        """For one that is cut short."""
        self.tally.end_episode()
        if self.scorekeeper:
            self.scorekeeper.end_episode()

    def digest(self, observation: Any) -> bytes | None:
        """A hash of all its state, or None if that cannot be had or costs more than a new env."""
        is_wanted = self._setup.may_be_reused and self._is_slow_to_make
        return digest(self.env, observation, self._own_values) if is_wanted else None

    def close(self) -> None:
        self._call(close_env, self.env)
        del self.step  # which may refer back to this member

    def save(self) -> dict[str, Any]:
        """The lasting state now and where a replay starts, and what to check that replay by."""
        for lease in filter(lambda layer: isinstance(layer, Lease), layers_of(self.env)):
            lease.take_over()
        attributes = attribute_fingerprints(self.env) if self._is_inspected else {}
        changed = dict(attributes.items() - self._first_attributes.items())
        changed |= self._shared.changes() if self._is_inspected else {}
        return {
            "now": self._lasting.save(),
            "at_start": self._at_start,
            "progress": list(self._progress_at_resets),
            "changed": changed,
        }

    def load(self, state: dict[str, str]) -> None:
        self._lasting.load(state)
        self._is_as_made &= not state

    def unrestored(self, saved: dict[str, Any]) -> list[str]:
        """The attributes and shared variables that are not as they were saved."""
        if not saved["changed"]:
            return []
        present = attribute_fingerprints(self.env) | self._shared.changes()
        return [name for name, value in saved["changed"].items() if present.get(name) != value]

    def _open(self, values: Values) -> None:
        setup = self._setup
        self.scorekeeper: Scorekeeper | None = None
        if setup.generators:
            seed_generators(ALL_GENERATORS, self._seed)
        start = time.perf_counter()
        self.env = env = self._call(self._make, values)
        self._is_slow_to_make = time.perf_counter() - start > _SECONDS_WORTH_REUSE
        self._made_with, self._progress_hooks = for_constructor(values), progress_hooks(env)
        self._physics = (
            RandomizedPhysics(env, setup.factors, self._index) if setup.factors else None
        )
        # An env that needs no guard pays for none.
        is_guarded = setup.generators or self._shared.has_generators or self._own_values
        self.step: Callable[[Any], Step] = self._guarded_step if is_guarded else env.step
        self._lasting = LastingState(env, setup.seeds_once)
        self._own_generators = OwnGenerators(env)
        self._first_attributes = attribute_fingerprints(env) if self._is_inspected else {}

    def _apply_settings(self, progress: float, lasting: dict[str, str]) -> None:
        values = {each: each.value(progress, self._seed) for each in self._setup.settings}
        if for_constructor(values) != self._made_with:
            if self.scorekeeper:
                self.scorekeeper.end_episode()
            self.close()
            self._open(values)
            self._lasting.load(lasting)
        assign(self.env, values)
        for hook in self._progress_hooks:
            self._call(hook, progress)

    def _make(self, values: Values) -> Any:
        factory = self._setup.make
        env = make_with(factory, values)
        if self._setup.keeps_score:
            self.scorekeeper = Scorekeeper(reward_source(env), self.tally)
        for wrapping in factory.wrappers:
            env = wrapping(env)
        if self.scorekeeper:
            self.scorekeeper.follow(env, pays_own_reward=self._setup.is_scored)
        for wrapping in factory.train_wrappers:
            env = wrapping(env)
        return env

    def _reset(self, seed: int, is_seeded: bool) -> Any:
        if self._physics:
            return self._physics.reset(seed, is_seeded)
        return self.env.reset(seed=seed if is_seeded else None)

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
