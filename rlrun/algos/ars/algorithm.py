"""One generation of ARS: the whole population plays as one batch, and the policy takes a step."""

import math

import torch
from torch import Tensor, nn

from rlrun.algos.ars.config import ArsConfig
from rlrun.algos.ars.search import Ars, default_directions, with_momentum
from rlrun.algos.base import Algorithm
from rlrun.algos.population import Population
from rlrun.algos.setup import Setup
from rlrun.config.optim import OptimConfig
from rlrun.core.tensors import Buffers, Tensors, as_tensors
from rlrun.engine import Step, exact_arithmetic
from rlrun.errors import UsageError
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import Schedule

_SEARCH_SETTINGS = {"top", "sigma", "antithetic", "sampling", "precision"}


class ARS(Algorithm):
    """Every rank draws all the directions, plays its share of them, and takes the same step."""

    Config = ArsConfig
    scratch = ("_search",)

    settings: ArsConfig
    collector: Population

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, weights = self.settings, self.policy.layout.size
        directions = _directions(settings, weights, setup.ranks.size)
        signs = 2 if settings.antithetic else 1
        self.collector = Population(
            setup,
            signs * directions,
            self.candidates,
            settings.episodes,
            twins=signs,
            horizon=settings.horizon,
            plays_unperturbed=settings.lipschitz,
        )
        self._search = Ars(weights, directions, **settings.model_dump(include=_SEARCH_SETTINGS))
        # Held as tensors, so that the runs of a sweep share their compiled code.
        self.coefficients = as_tensors(settings, "sigma", "momentum")
        self.coefficients["alive_bonus"] = torch.tensor(settings.alive_bonus, dtype=torch.float64)
        self.directions = nn.Buffer(torch.zeros(directions, weights), persistent=False)
        self.accumulator = nn.Buffer(torch.zeros(weights))
        self.optimizer = FlatOptimizer(setup.optim, self.policy.layout.shapes)
        self._schedule = Schedule(setup.schedule, setup.optim.lr)
        self._logged = Buffers(dict.fromkeys(("lr", "step_norm"), torch.zeros(())), is_saved=False)
        self._update = Step(self.update)

    @staticmethod
    def output_gain(optim: OptimConfig) -> float:
        return 0.0

    def collect(self) -> None:
        self._search.generator = self.clock.generator("directions")
        self.directions.copy_(self._search.draw_directions())
        self.collector.collect()

    def learn(self) -> None:
        self._update()

    def candidates(self) -> Tensor:
        offsets = self.coefficients["sigma"] * self.directions
        return self._search.candidates(self.policy.weights, offsets)

    def update(self) -> None:
        played, given, clock = self.collector, self.coefficients, self.clock
        scores = played.scores(played.returns - given["alive_bonus"] * played.lengths)
        with exact_arithmetic():
            step = self._search.estimate(self.directions, *scores)
        if self.settings.momentum:
            step, accumulator = with_momentum(step, self.accumulator, given["momentum"])
            self.accumulator.copy_(accumulator)
        # Episodes vary in length, so the run's number of generations can only be extrapolated.
        steps_done = clock.steps_done + self.setup.ranks.all_reduce_(played.lengths.sum())
        lr = self._schedule(clock.iteration, (clock.iteration + 1) * clock.total_steps / steps_done)
        self.optimizer.step(self.policy.weights, -step, lr)
        self._logged.assign({"lr": lr, "step_norm": torch.linalg.vector_norm(step)})

    def scalars(self) -> Tensors:
        returns = self.setup.ranks.stacked(self.collector.returns)
        spread = {"return_max": returns.amax(), "return_std": returns.std(correction=0)}
        return {f"train/{name}": value for name, value in (self._logged.tensors | spread).items()}


def _directions(settings: ArsConfig, weights: int, ranks: int) -> int:
    directions = settings.directions or default_directions(weights)
    if settings.top and settings.top > directions:
        raise UsageError(
            f"algo.top={settings.top} must not exceed the {directions} directions that this policy "
            "gets with algo.directions=null."
        )
    if directions % ranks:
        raise UsageError(
            f"algo.directions={directions} must be a multiple of the {ranks} ranks. "
            f"Try algo.directions={math.ceil(directions / ranks) * ranks}."
        )
    return directions
