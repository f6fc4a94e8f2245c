"""One generation of ARS: the whole population plays as one batch, and the policy takes a step."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlrun.algos.ars.search import Ars, default_directions, with_momentum
from rlrun.algos.contract import Algorithm, Iteration, Setup, Workload
from rlrun.algos.report import Report
from rlrun.config.algo import ArsConfig
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.engine import Moment, Step, exact_arithmetic
from rlrun.errors import UsageError
from rlrun.noise import seeded_generator
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import Schedule
from rlrun.policy import Policy
from rlrun.policy.normalizer import Tally
from rlrun.rollout.episodes import Episodes
from rlrun.rollout.threads import threads_for
from rlrun.tensors import as_tensors

# The other settings are the search's.
_TRAINER_SETTINGS = {"name", "episodes", "horizon", "lipschitz", "alive_bonus"}
_VECTOR_WIDTH = 8
_STEP_OPERATORS = 55  # without those of the task


class ArsTrainer(Algorithm):
    """Every rank draws all the directions, plays its share of them, and takes the same step."""

    size_keys = "algo.directions"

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
        self._schedule = Schedule(config.schedule, config.optim.lr)
        self._given = as_tensors(algo, "sigma", "momentum")
        self._directions = torch.zeros(self._search.directions, policy.layout.size)
        self._alive_bonus, self._total_steps, self._steps_done, self._iteration = (
            torch.tensor(value, dtype=torch.float64)
            for value in (algo.alive_bonus, config.steps, 0, 0)
        )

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
        self._episodes = Episodes(
            self.env,
            policy,
            "a generation's episodes",
            weights=self._population,
            tally=self._tally,
            repeat=signs,
            prepare=self._deal_candidates,
        )
        self._report = Report(self._episodes.watchdog, setup.team)
        self._update = Step(self._learn)
        self.engine_steps = [*self._episodes.engine_steps]
        if setup.team.size == 1:  # an engine cannot replay the exchanges between ranks
            self.engine_steps.append(self._update)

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
            updates=0,  # one for each generation, which is next to none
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

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        self._steps_done.fill_(steps_done)
        limit = self.env.spec.max_steps or episode_cap
        self._limit = min(limit, self._algo.horizon or limit)
        self.most_steps = self._limit * self.env.batch.size * self._team.size

    def iterate(self, iteration: int) -> Callable[[], Iteration]:
        seed, device = self._config.seed, self.env.batch.device
        started = Moment(device)
        self._iteration.fill_(iteration)
        self._search.generator = seeded_generator(device, seed, "directions", iteration)
        self._directions.copy_(self._search.draw_directions())
        self._episodes.play((seed, "train", self._team.rank, iteration), self._limit)
        collected = Moment(device)
        self._update.run(1)
        return self._report.read(started, collected)

    def _deal_candidates(self) -> None:
        """Give each env its player's weights. The last player is the unperturbed policy."""
        weights = self.policy.weights
        own_directions = self._directions.chunk(self._team.size)[self._team.rank]
        candidates = self._search.candidates(weights, self._given["sigma"] * own_directions)
        for name, weight in self.policy.layout.views(
            torch.cat([candidates, weights[None]])
        ).items():
            self._population[name].copy_(weight.index_select(0, self._players))

    def _learn(self) -> None:
        weights, played, team = self.policy.weights, self._episodes, self._team
        own = torch.stack([played.returns, played.lengths.double()])
        returns, lengths = team.stacked(own).unbind(1)  # each [ranks, envs]
        scores = (returns - self._alive_bonus * lengths)[:, self._envs_by_player].mean(2)
        step = self._ascent(scores)
        self._steps_done += lengths.sum()
        # Episodes vary in length, so the run's number of generations can only be extrapolated.
        generations = (self._iteration + 1) * self._total_steps / self._steps_done
        lr = self._schedule(self._iteration, generations)
        self.optimizer.step(weights, -step, lr)
        if self._tally:
            self._tally.commit(team)

        return_sum, steps = own.sum(1)
        counts = torch.stack(
            [steps, torch.full_like(steps, self.env.batch.size), return_sum, steps]
        )
        scalars = {
            "train/lr": lr,
            "train/return_max": returns.amax(),
            "train/return_std": returns.std(correction=0),
            "train/step_norm": torch.linalg.vector_norm(step),
        }
        self._report.write(counts, scalars, {"a return": returns, "a weight": weights})

    def _ascent(self, scores: Tensor) -> Tensor:
        unperturbed = scores[:, -1].mean() if self._algo.lipschitz else None
        with exact_arithmetic():
            step = self._search.estimate(
                self._directions, scores[:, : self._share].flatten(), unperturbed
            )
        if self._algo.momentum:
            step, accumulator = with_momentum(step, self.accumulator, self._given["momentum"])
            self.accumulator.copy_(accumulator)
        return step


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
