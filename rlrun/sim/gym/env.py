"""Puts Gymnasium environments behind the contract."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.reports import OWN_LENGTH, OWN_RETURN, Totals
from rlrun.sim.contract import Batch, Reports
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym.group import GymGroup
from rlrun.sim.gym.journal import LONGEST_REPLAY, Journal, Round
from rlrun.sim.gym.member import GymSetup
from rlrun.sim.gym.pool import GymPool
from rlrun.sim.gym.source import GymSource
from rlrun.sim.host import HostEnv

# A batch that steps faster than this loses more to waking workers than it gains from them.
_SECONDS_WORTH_WORKERS = 300e-6


class GymEnv(HostEnv):
    """An env cannot be copied reliably, so its saved state is its episode's seed and actions."""

    def __init__(self, source: GymSource, batch: Batch) -> None:
        spec, stack = source.spec, source.scored if batch.is_scored else source.training
        factory = stack.factory
        if batch.renders:
            factory = dataclasses.replace(factory, kwargs=source.rendering_factory().kwargs)
        is_varied = batch.factors or source.settings or spec.is_single
        self._setup = setup = GymSetup(
            factory,
            spec.all_observations,
            spec.actions,
            batch.size,
            batch.autoreset,
            batch.is_scored,
            batch.factors,
            stack.generators,
            keeps_score=stack.hides_score,
            shares_variables=bool(stack.shared),
            may_be_reused=batch.is_scored and stack.is_self_contained and not is_varied,
            settings=source.settings,
            seeds_once=source.seeds_once and not batch.is_scored,
        )
        self._group: GymGroup | GymPool
        timeout = source.config.timeout
        if workers := _worker_count(source, batch):
            self._group = GymPool(setup, workers, timeout)
            exchange = self._group.exchange
        else:
            exchange = Exchange(spec.all_observations, spec.actions, batch.size)
            self._group = GymGroup(setup, range(batch.size), exchange, stack.shared, timeout)
        super().__init__(spec, batch, exchange)
        # Without autoreset, episodes end with their iteration. A replay then serves only for what
        # they may have left behind.
        is_replayed = spec.can_resume and not batch.is_scored
        is_replayed &= batch.autoreset or not stack.is_stock
        self._journal = Journal(exchange, batch.autoreset) if is_replayed else None
        self._follows_progress = stack.has_progress_hook or bool(source.settings)
        exchange.progress[:] = 1
        self._lost: str | None = None
        self._unrestored: list[str] = []

    def start_episodes(self) -> None:
        if self._follows_progress:
            self._tell_progress()
        self._group.reset()
        if self._journal:
            self._journal.start_round()

    def step_active(self) -> None:
        if self._journal:
            self._journal.add_step()
        if self._follows_progress:
            self._tell_progress()
        self._group.step()

    def take_reports(self) -> Reports:
        # The tags alone say that training is to go by the env's own episodes.
        own: Totals = {OWN_RETURN: (0, 0), OWN_LENGTH: (0, 0)} if self._setup.keeps_score else {}
        return Reports.of_envs([own | totals for totals in self._group.take_reports()])

    def render(self) -> np.ndarray | None:
        return next(iter(self._group.render()), None)

    def close(self) -> None:
        self._group.close()

    def lost_state(self) -> str | None:
        return self._lost

    def unrestored(self) -> list[str]:
        return self._unrestored

    def get_extra_state(self) -> dict[str, Any]:
        if self.batch.is_scored or not (members := self._group.save()):
            return {}
        state = {"members": members, "first_seeds": torch.tensor(self.exchange.first_seeds)}
        if self._journal:
            state |= {
                "counters": _tensors(self._counters()),
                "observations": _tensors(self.exchange.observations),
                "rounds": [
                    _tensors([seeds, *actions]) for seeds, actions in self._journal.rounds()
                ],
            }
        return state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if not state:
            return
        state = _upgraded(state)
        members, now = state["members"], [member["now"] for member in state["members"]]
        self.exchange.first_seeds[:] = state["first_seeds"].numpy()
        self._group.discard()
        self._lost, is_replayed = None, False
        if self._journal and "rounds" in state:
            is_replayed = self._replay(self._journal, state)
        if self._lost:
            self._group.discard()
        if self.spec.is_single and self.batch.autoreset:
            self._lost = "a live env cannot be put back where it was"
        self._group.restore(now)
        self._group.take_reports()  # those of the replay were counted when they were first played
        self._unrestored = sorted({*self._group.unrestored(members)}) if is_replayed else []

    def _tell_progress(self) -> None:
        if self.batch.progress is not None:
            self.exchange.progress[:] = float(self.batch.progress)

    def _counters(self) -> list[np.ndarray]:
        exchange = self.exchange
        return [
            exchange.seeds,
            exchange.episodes,
            exchange.ages,
            exchange.returns,
            exchange.carried,
        ]

    def _replay(self, journal: Journal, state: dict[str, Any]) -> bool:
        """Returns whether the envs are where they were. Sets the reason if that is a loss."""
        exchange, counters = self.exchange, _arrays(state["counters"])
        for array, saved in zip(self._counters(), counters, strict=True):
            array[:] = saved
        exchange.active[:] = True
        rounds = [Round(seeds, actions) for seeds, *actions in map(_arrays, state["rounds"])]
        journal.load(rounds)
        if not journal.reaches_back():
            is_under_way = self.batch.autoreset or exchange.carried.any()
            if is_under_way:
                self._lost = f"an episode was too long to replay (over {LONGEST_REPLAY:,} steps)"
            return False
        self._group.restore([member["at_start"] for member in state["members"]])
        progress = [member["progress"] for member in state["members"]]
        if failures := self._group.replay(rounds, progress):
            self._lost = f"replaying its episodes failed ({failures[0]})"
            return False
        present = (*self._counters(), *exchange.observations)
        if not all(map(np.array_equal, present, (*counters, *_arrays(state["observations"])))):
            self._lost = "the environment did not repeat its episodes from their seeds and actions"
            if names := self._lasting_suspects(state["members"]):
                self._lost += f" (these differ, and no state_dict() holds them: {names})"
        return not self._lost

    def _lasting_suspects(self, members: Sequence[dict[str, Any]]) -> str:
        self._group.restore([member["now"] for member in members])
        return ", ".join(sorted({*self._group.unrestored(members)})[:8])


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Checkpoints of the first release hold only the episodes in progress."""
    if "members" in state:
        return state
    seeds = state["counters"][0]
    return state | {
        "members": [{"now": {}, "at_start": {}, "progress": [], "changed": {}}] * len(seeds),
        "first_seeds": seeds,
        "counters": [*state["counters"], seeds.new_zeros(len(seeds), 2)],
        "rounds": [[seeds, *state["actions"]]],
    }


def _tensors(arrays: Iterable[np.ndarray]) -> list[Tensor]:
    return [torch.from_numpy(array.copy()) for array in arrays]


def _arrays(tensors: Iterable[Tensor]) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]


def _worker_count(source: GymSource, batch: Batch) -> int:
    if source.spec.is_single:
        return 0
    if isinstance(source.config.workers, int):
        return min(source.config.workers, batch.size)
    most = min(batch.cores, batch.size)
    is_worth_it = most > 1 and batch.size * source.seconds_per_step > _SECONDS_WORTH_WORKERS
    return most if is_worth_it else 0
