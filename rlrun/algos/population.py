"""Collects whole episodes, each env with weights of its own, for searches that need no gradient."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rlrun.algos.setup import Setup
from rlrun.core.tensors import Tensors, borrow
from rlrun.errors import UsageError
from rlrun.policy import Policy
from rlrun.policy.normalizer import Tally
from rlrun.rollout.episodes import Episodes
from rlrun.sim.contract import Env

_VECTOR_WIDTH = 8


class Scores(NamedTuple):
    candidates: Tensor  # [size], each the mean over its episodes
    unperturbed: Tensor | None  # of the policy itself, if it played


class Population(nn.Module):
    """Plays `size` candidates, which the ranks share out.

    `candidates` returns their flat weights as [size, weights]. It is traced. Each group
    of `twins` neighbouring candidates meets the same episodes. `horizon` ends episodes early.
    `returns` and `lengths` have a value for each of this rank's episodes.
    """

    returns: Tensor
    lengths: Tensor
    _batch: "_Candidates"

    def __init__(
        self,
        setup: Setup,
        size: int,
        candidates: Callable[[], Tensor],
        episodes: int = 1,
        twins: int = 1,
        horizon: int | None = None,
        plays_unperturbed: bool = False,
    ) -> None:
        super().__init__()
        policy, world_size = setup.policy, setup.ranks.size
        if size % (world_size * twins):
            raise UsageError(
                f"A population of {size} cannot be shared out among {world_size} ranks."
            )
        share = size // world_size
        per_env = 20 * world_size * policy.layout.size + policy.input_bytes + 8 * policy.activations
        setup.reserve(share * episodes * per_env)
        # The envs go by run of twins, then episode, then twin, so that twins are neighbours.
        players = torch.arange(share).view(-1, 1, twins).expand(-1, episodes, -1).flatten()
        players = torch.cat([players, torch.full((plays_unperturbed * episodes,), share)])
        self.env = env = setup.make_env(
            1 if setup.has_single_env else len(players), autoreset=False
        )
        self._setup, self._candidates, self._horizon = setup, candidates, horizon
        self._share, self._twins = share, twins
        self._envs_by_player = players.argsort(stable=True).view(-1, episodes)
        # A single env plays the episodes in turns. Any other plays them all in one.
        self._turns = players.view(-1, env.batch.size)
        self._players = self._turns[0].clone()
        self._tally = Tally(policy.normalizer, env.batch.size) if policy.normalizer else None
        batch = _Candidates(env, policy, self._tally, twins, self._present_weights)
        borrow(self, _batch=batch)  # only its env holds anything that lasts
        self.watchdog, self.steps = batch.watchdog, batch.steps
        for name in ("returns", "lengths"):
            own = getattr(batch, name)
            all_turns = own if len(self._turns) == 1 else own.new_zeros(len(players))
            self.register_buffer(name, all_turns, persistent=False)

    def collect(self) -> None:
        stream, batch = self._setup.clock.stream(), self._batch
        if len(self._turns) == 1:
            batch.play(stream, self._limit)
            return
        for turn, player in enumerate(self._turns):
            self._players.copy_(player)
            batch.play((*stream, turn // self._twins), self._limit)
            self.returns[turn], self.lengths[turn] = batch.returns[0], batch.lengths[0]

    def scores(self, by_env: Tensor | None = None) -> Scores:
        """The returns of all ranks' candidates, or any other value that each env has."""
        by_rank = self._setup.ranks.stacked(self.returns if by_env is None else by_env)
        means = by_rank[:, self._envs_by_player].mean(2)
        unperturbed = means[:, -1].mean() if means.shape[1] > self._share else None
        return Scores(means[:, : self._share].flatten(), unperturbed)

    def restart_episodes(self) -> None:
        """Nothing to do: each generation starts new episodes."""

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        limit = self.env.spec.max_steps or episode_cap
        self._limit = min(limit, self._horizon or limit)
        self.most_steps = self._limit * len(self.returns) * self._setup.ranks.size

    def conclude(self) -> Tensor:
        if self._tally:
            self._tally.commit(self._setup.ranks)
        steps = self.lengths.sum(dtype=torch.float64)
        episodes = torch.full_like(steps, len(self.returns))
        return torch.stack([steps, episodes, self.returns.sum(), steps])

    def _present_weights(self) -> Tensors:
        """Each env's own. The last player is the unperturbed policy."""
        policy, ranks, candidates = self._setup.policy, self._setup.ranks, self._candidates()
        if candidates.shape != (self._share * ranks.size, policy.layout.size):
            raise UsageError(
                f"The candidates must have the shape [{self._share * ranks.size}, "
                f"{policy.layout.size}], but they have {list(candidates.shape)}."
            )
        players = torch.cat([candidates.chunk(ranks.size)[ranks.rank], policy.weights[None]])
        named = policy.layout.views(players)
        return {name: weight.index_select(0, self._players) for name, weight in named.items()}


class _Candidates(Episodes):
    def __init__(
        self,
        env: Env,
        policy: Policy,
        tally: Tally | None,
        twins: int,
        weights: Callable[[], Tensors],
    ) -> None:
        super().__init__(env, policy, "a generation's episodes", tally, repeat=twins)
        self._new_weights = weights
        self._own_weights = self._weights = {
            name: _for_each_env(env.batch.size, weight.shape)
            for name, weight in policy.layout.weights.items()
        }

    def _start(self) -> None:
        for name, weight in self._new_weights().items():
            self._own_weights[name].copy_(weight)
        super()._start()


def _for_each_env(envs: int, shape: tuple[int, ...]) -> Tensor:
    """Zeros for each env's copy of a weight. Wide layers are stored transposed, to vectorize."""
    if len(shape) == 2 and shape[0] >= _VECTOR_WIDTH:
        return torch.empty_permuted((envs, *shape), (0, 2, 1)).zero_()
    return torch.zeros((envs, *shape))
