"""One generation of ARS: the whole population plays as one batch, and the policy takes a step."""

import math
import time

import torch
from torch import Tensor, nn

from rlrun.algos.ars.search import Ars, default_directions
from rlrun.algos.contract import Algorithm, Iteration, Setup, Workload, require_finite
from rlrun.config.algo import ArsConfig
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.errors import UsageError
from rlrun.noise import seeded_generator
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import planned_rates
from rlrun.policy import Policy
from rlrun.policy.normalizer import Tally
from rlrun.rollout.episodes import Episodes
from rlrun.rollout.threads import threads_for
from rlrun.world import episode_limit

# The other settings are the search's.
_TRAINER_SETTINGS = {"name", "episodes", "horizon", "lipschitz", "alive_bonus"}
_VECTOR_WIDTH = 8
_STEP_OPERATORS = 55  # without those of the task


class ArsTrainer(Algorithm):
    """Every rank draws all the directions, plays its share of them, and takes the same step."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        config, policy, algo = setup.config, setup.policy, setup.config.algo
        assert isinstance(algo, ArsConfig)
        self._config, self._algo, self._team = config, algo, setup.team
        self.policy = policy
        options = algo.model_dump(exclude=_TRAINER_SETTINGS)
        self._search = Ars(policy.layout.size, **options)
        self.accumulator = nn.Buffer(torch.zeros(policy.layout.size))
        self.optimizer = FlatOptimizer(config.optim, policy.layout.shapes)

        self._share = _share(algo, policy, setup.team.size)
        # The envs go by direction, then episode, then sign, so that twins are neighbours.
        signs = 2 if algo.antithetic else 1
        players = torch.arange(self._share).view(-1, 1, signs).expand(-1, algo.episodes, -1)
        unperturbed = torch.full((algo.lipschitz * algo.episodes,), self._share)
        self._players = torch.cat([players.flatten(), unperturbed])
        self._envs_by_player = self._players.argsort(stable=True).view(-1, algo.episodes)
        self.env = setup.make_env(len(self._players), autoreset=False)
        self._population = {
            name: _for_each_env(self.env.batch.size, weight.shape)
            for name, weight in policy.layout.weights.items()
        }
        self._tally = Tally(policy.normalizer, self.env.batch.size) if policy.normalizer else None
        limit = episode_limit(config, self.env.spec)
        self._episodes = Episodes(
            self.env,
            policy,
            min(limit, algo.horizon or limit),
            "a generation's episodes",
            weights=self._population,
            tally=self._tally,
            repeat=signs,
        )
        self.engine_steps = [self._episodes.stepper.step]

    @staticmethod
    def workload(config: Config, policy: Policy, ranks: int) -> Workload:
        assert isinstance(config.algo, ArsConfig)
        envs, steps = (
            _share(config.algo, policy, ranks) * config.algo.episodes,
            config.steps / ranks,
        )
        weights = envs * ranks * policy.layout.size
        return Workload(
            envs=envs,
            env_calls=steps / envs,
            operators=steps / envs * _STEP_OPERATORS,
            compile_seconds=9,
            rows_per_call=envs,
            network_rows=steps,
            bytes=20 * weights + envs * (policy.input_bytes + 8 * policy.activations),
        )

    @staticmethod
    def useful_threads(config: Config, policy: Policy, workload: Workload) -> int:
        # Each env has weights of its own, so every multiplication waits for memory.
        return threads_for(config, policy, workload.rows_per_call, slowness=10)

    def operator_threads(self) -> int:
        return settled(self._config.threads)

    @staticmethod
    def output_gain(config: Config) -> float:
        return 0.0

    def restart_episodes(self, iteration: int) -> None:
        """Each generation starts its own."""

    def iterate(self, iteration: int, steps_done: int) -> Iteration:
        config, algo, search, weights = self._config, self._algo, self._search, self.policy.weights
        started = time.perf_counter()
        search.generator = seeded_generator(weights.device, config.seed, "directions", iteration)
        search.params, search.accumulator = weights, self.accumulator
        returns, lengths = self._play(search.ask(), iteration)
        steps, return_sum = int(lengths.sum()), float(returns.sum())
        collected = time.perf_counter()

        require_finite({"a return": returns}, iteration, steps_done)
        scores = (returns - algo.alive_bonus * lengths)[:, self._envs_by_player].mean(2)
        unperturbed = float(scores[:, -1].mean()) if algo.lipschitz else None
        step = search.estimate(scores[:, : self._share].flatten(), unperturbed)
        self.accumulator.copy_(search.accumulator)
        # Episodes vary in length, so the run's number of generations can only be extrapolated.
        total = (iteration + 1) * config.steps / (steps_done + steps)
        lr = planned_rates(config.schedule, config.optim.lr, total)(iteration)
        self.optimizer.step(weights, -step, lr)
        if self._tally:
            self._tally.commit(self._team)
        require_finite({"a weight": weights}, iteration, steps_done)
        seconds = {
            "time/collect": collected - started,
            "time/learn": time.perf_counter() - collected,
        }

        def scalars() -> dict[str, float]:
            return seconds | {
                "train/lr": lr,
                "train/return_max": float(returns.max()),
                "train/return_std": float(returns.std(correction=0)),
                "train/step_norm": float(torch.linalg.vector_norm(step)),
            }

        return Iteration(steps, returns.numel(), return_sum, steps, scalars)

    def _play(self, candidates: Tensor, iteration: int) -> tuple[Tensor, Tensor]:
        """Returns and lengths as [ranks, envs]. The last player is the unperturbed policy."""
        team = self._team
        players = torch.cat([candidates.split(self._share)[team.rank], self.policy.weights[None]])
        for name, weight in self.policy.layout.views(players).items():
            self._population[name].copy_(weight.index_select(0, self._players))
        results = players.new_zeros(2, team.size, self.env.batch.size, dtype=torch.float64)
        stream = (self._config.seed, "train", team.rank, iteration)
        results[0, team.rank], results[1, team.rank] = self._episodes.play(stream)
        returns, lengths = team.sum_(results)
        return returns, lengths


def _for_each_env(envs: int, shape: tuple[int, ...]) -> Tensor:
    """A wide layer keeps its outputs side by side, so that each is a lane of a vector's sum."""
    if len(shape) == 2 and shape[0] >= _VECTOR_WIDTH:
        return torch.empty_permuted((envs, *shape), (0, 2, 1)).zero_()
    return torch.zeros(envs, *shape)


def _share(algo: ArsConfig, policy: Policy, ranks: int) -> int:
    """How many candidates each rank plays."""
    directions = algo.directions or default_directions(policy.layout.size)
    if algo.top and algo.top > directions:
        raise UsageError(
            f"algo.top={algo.top} must not exceed the {directions} directions that this policy "
            "gets with algo.directions=null."
        )
    if directions % ranks:
        raise UsageError(
            f"algo.directions={directions} must be a multiple of the {ranks} ranks. "
            f"Try algo.directions={math.ceil(directions / ranks) * ranks}."
        )
    return directions // ranks * (2 if algo.antithetic else 1)
