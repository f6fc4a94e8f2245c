"""Steps some of a batch's Gymnasium environments, in a worker or in the training process.

Workers import this module, so it does without torch and they start quickly.
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rlrun.core.reports import Totals
from rlrun.core.seeds import derive_seed
from rlrun.errors import RunError
from rlrun.sim.blame import FAILURES, describe_failure, pass_on_stop
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym.journal import Round
from rlrun.sim.gym.layers import layers_of
from rlrun.sim.gym.member import GymSetup, Member
from rlrun.sim.gym.score import as_number
from rlrun.sim.hangs import HangWatch, Hung, describe_hang
from rlrun.variables.reach import Reach
from rlrun.variables.shared import SharedVariables

_MAKING = "its constructor"


class GymGroup:
    """Each env is made when its first episode starts, since that may draw random numbers too.

    A worker passes neither `shared`, which it must find for itself, nor `timeout`, since its
    parent watches it.
    """

    def __init__(
        self,
        setup: GymSetup,
        indices: range,
        exchange: Exchange,
        shared: SharedVariables | None = None,
        timeout: float = 0.0,
    ) -> None:
        self._setup, self._indices, self._exchange = setup, indices, exchange
        self._members: dict[int, Member] = {}
        self._is_reusable = setup.may_be_reused
        self._when_new: list[bytes | None] = []  # each env's digest after its first reset
        self._past_progress: Iterator[float] = iter(())  # at the resets that are being replayed
        # One value is written to a memoryview in half the time that an array takes.
        self._busy, self._ages = exchange.busy.data, exchange.ages.data
        self._rewards: Any = exchange.rewards.data
        self._returns: Any = exchange.returns.data
        self._terminated, self._truncated = exchange.terminated.data, exchange.truncated.data
        self._calls = itertools.count(1)
        self._timeout = timeout
        self._shared = shared or SharedVariables()
        if shared is None and setup.shares_variables:
            self._for_each(indices[:1], self._find_shared_variables, _MAKING)
        if not setup.is_scored:
            self._shared.begin_training()
        self._watch = HangWatch(timeout, lambda: exchange.activity(indices)) if timeout else None

    def reset(self) -> None:
        """A scored episode is played in a new env, or in one that cannot be told from new."""
        if self._setup.is_scored:
            if self._reset_to_new():
                return
            self.discard()
        if not self._members:
            self._exchange.first_seeds[self._indices] = self._exchange.seeds[self._indices]
            self._for_each(self._indices, self._make, _MAKING)
        self._for_each(self._indices, self._reset, "a reset")
        self._when_new = self._digests() if self._is_reusable else []

    def step(self) -> None:
        envs = self._indices
        active = (
            envs if self._setup.autoreset else [env for env in envs if self._exchange.active[env]]
        )
        self._for_each(active, self._step, "a step")

    def discard(self) -> None:
        """Close the envs, so that the next episodes are played in new ones."""
        self._for_each(list(self._members), lambda env: self._members.pop(env).close(), "close")

    def take_reports(self) -> list[Totals]:
        for env, member in () if self._setup.autoreset else self._members.items():
            if self._exchange.active[env]:
                member.end_episode()
        return [member.tally.take() for member in self._members.values()]

    def save(self) -> list[dict[str, Any]]:
        saved: list[dict[str, Any]] = []
        members = self._members
        self._for_each(members, lambda env: saved.append(members[env].save()), "state_dict")
        return saved

    def restore(self, states: Sequence[dict[str, str]]) -> None:
        """Give each env of the batch its lasting state."""
        if not self._members:
            self._for_each(self._indices, self._make, _MAKING)
        members = self._members
        self._for_each(members, lambda env: members[env].load(states[env]), "load_state_dict")

    def replay(self, rounds: Sequence[Round], progress: Sequence[Sequence[float]]) -> list[str]:
        """Play each env's steps again since it last began anew. Returns any failure.

        `progress` is what each env was told at its resets in that time.
        """
        play = self._replay_running if self._setup.autoreset else self._replay_whole

        def replay(env: int) -> None:
            self._past_progress = iter(progress[env])
            try:
                play(env, rounds)
            finally:
                self._past_progress = iter(())

        try:
            self._for_each(self._indices, replay, "a replay")
        except RunError as error:
            return [str(error)]
        return []

    def unrestored(self, saved: Sequence[dict[str, Any]]) -> list[str]:
        members = self._members.items()
        return [name for env, member in members for name in member.unrestored(saved[env])]

    def render(self) -> list[np.ndarray]:
        """A picture of the batch's first env, if it is here and can draw itself."""
        env = self._members[0].env if 0 in self._members else None
        return [np.array(env.render())] if env and env.render_mode == "rgb_array" else []

    def close(self) -> None:
        try:
            self.discard()
        except RunError as error:  # the run's result, or its first failure, matters more
            warnings.warn(str(error), stacklevel=1)
        finally:
            if self._watch:
                self._watch.close()
            if not self._setup.is_scored:
                self._shared.end_training()

    def _reset_to_new(self) -> bool:
        """Reset the used envs if they may then be as they were when new, and say if they are."""
        exchange, envs = self._exchange, self._indices
        has_same_seeds = np.array_equal(exchange.seeds[envs], exchange.first_seeds[envs])
        if not (self._members and self._when_new and all(self._when_new) and has_same_seeds):
            return False
        self._for_each(envs, self._reset, "a reset")
        self._is_reusable = self._digests() == self._when_new
        return self._is_reusable

    def _digests(self) -> list[bytes | None]:
        observations = self._exchange.observations
        return [
            member.digest([leaf[env] for leaf in observations])
            for env, member in self._members.items()
        ]

    def _for_each(self, envs: Iterable[int], call: Callable[[int], None], doing: str) -> None:
        busy, number = self._busy, next(self._calls)
        for env in envs:
            try:
                busy[env] = number
                call(env)
            except Hung as hung:
                problem = describe_hang(hung, self._timeout)
                raise RunError(f"Env {env} hung in {self._moment(env, doing)}: {problem}") from None
            except FAILURES as error:
                pass_on_stop(error)
                problem = describe_failure(error)
                raise RunError(
                    f"Env {env} failed in {self._moment(env, doing)}: {problem}"
                ) from error
            finally:
                busy[env] = 0

    def _moment(self, env: int, doing: str) -> str:
        if doing == _MAKING:
            return doing
        exchange = self._exchange
        has_ended = exchange.ages[env] and (exchange.terminated[env] or exchange.truncated[env])
        if doing == "a step" and has_ended and self._setup.autoreset:
            return "a reset"
        return f"{doing}, {exchange.ages[env]} steps into its episode"

    def _find_shared_variables(self, _: int) -> None:
        with contextlib.closing(self._setup.make()) as env:
            self._shared = SharedVariables(Reach(layers_of(env)).variables)

    def _make(self, env: int) -> None:
        exchange, setup = self._exchange, self._setup
        seed = derive_seed(int(exchange.first_seeds[env]), "make")
        progress, episode_seed = float(exchange.progress[env]), exchange.episode_seed(env)
        values = {each: each.value(progress, episode_seed) for each in setup.settings}
        self._members[env] = Member(setup, env, seed, self._shared, values)

    def _reset(self, env: int) -> None:
        exchange, member = self._exchange, self._members[env]
        progress = next(self._past_progress, float(exchange.progress[env]))
        observation, info, began_anew = member.reset(exchange.episode_seed(env), progress)
        if self._setup.actions.mask:
            exchange.masks[env] = True
            member.write_mask(exchange.masks[env], observation, info)
        if not began_anew:
            exchange.carried[env] += (1, exchange.ages[env])
        elif self._setup.keeps_score:
            exchange.carried[env] = 0
        exchange.ages[env] = exchange.returns[env] = 0
        self._setup.observations.write_row(exchange.observations, env, observation)

    def _step(self, env: int, actions: Sequence[np.ndarray] | None = None) -> None:
        exchange, member = self._exchange, self._members[env]
        action = self._setup.actions.row_as_sample(actions or exchange.actions, env)
        observation, reward, terminated, truncated, info = member.step(action)
        if info:
            member.tally.add_step(info)
        reward = as_number(reward)
        self._rewards[env] = reward
        self._returns[env] += reward
        self._terminated[env] = terminated = bool(terminated)
        self._truncated[env] = truncated = bool(truncated)
        self._ages[env] += 1
        self._setup.observations.write_row(exchange.observations, env, observation)
        if terminated or truncated:
            member.tally.end_episode()
            self._setup.observations.write_row(exchange.finals, env, observation)
            if self._setup.autoreset:
                exchange.episodes[env] += 1
                self._reset(env)
            else:
                exchange.active[env] = False
        elif self._setup.actions.mask:
            member.write_mask(exchange.masks[env], observation, info)

    def _replay_running(self, env: int, rounds: Sequence[Round]) -> None:
        """With autoreset there is one round, whose steps run up to now."""
        exchange, (played,) = self._exchange, rounds
        episodes, steps = exchange.carried[env].tolist()
        first = played.steps - steps - int(exchange.ages[env])
        exchange.episodes[env] -= episodes
        self._reset(env)
        for step in range(first, played.steps):
            self._step(env, [leaf[step] for leaf in played.actions])

    def _replay_whole(self, env: int, rounds: Sequence[Round]) -> None:
        """Without autoreset, each round is one episode."""
        exchange = self._exchange
        for played in rounds[-1 - int(exchange.carried[env, 0]) :]:
            exchange.seeds[env], exchange.active[env] = played.seeds[env], True
            self._reset(env)
            for step in range(played.steps):
                if exchange.active[env]:
                    self._step(env, [leaf[step] for leaf in played.actions])
