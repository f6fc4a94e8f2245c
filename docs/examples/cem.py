"""A whole algorithm: the cross-entropy method, which fits a Gaussian to the best candidates."""

import torch
from torch import nn

from rlrun.algos import AlgoConfig, Algorithm, Population, Step, setting
from rlrun.errors import UsageError


class CEM(Algorithm):
    class Config(AlgoConfig):
        population: int = setting(64, "Candidates in each generation.", ge=2)
        elite: int = setting(8, "How many of the best are kept.", ge=2)
        initial_std: float = setting(0.5, "First spread of each weight.", gt=0)
        least_std: float = setting(0.02, "Keeps the search from closing up.", ge=0)

        def check(self):
            if self.elite > self.population:
                raise UsageError(f"algo.elite={self.elite} must not exceed algo.population.")

        def search_space(self):
            return {"initial_std": "tag(log,interval(0.05,2))", "elite": "range(2,17)"}

    def __init__(self, setup):
        super().__init__(setup)
        size, weights = self.settings.population, self.policy.weights
        self.collector = Population(setup, size, self.candidates)
        self.std = nn.Buffer(torch.full_like(weights, self.settings.initial_std))
        self.noise = nn.Buffer(torch.zeros(size, len(weights)), persistent=False)
        self.refit = Step(self.fit_to_elite)

    def candidates(self):
        return self.policy.weights + self.std * self.noise

    def collect(self):
        self.noise.normal_(generator=self.clock.generator("noise"))
        self.collector.collect()

    def learn(self):
        self.refit()

    def fit_to_elite(self):
        best = self.collector.scores().candidates.topk(self.settings.elite).indices
        elite = self.candidates()[best]
        self.policy.weights.copy_(elite.mean(0))
        self.std.copy_(elite.std(0) + self.settings.least_std)

    def scalars(self):
        return {"train/weight_std": self.std.mean()}
