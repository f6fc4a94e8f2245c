"""What users bring: distributions, networks, losses and algorithms, sound and unsound."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rlrun.algos import (
    AlgoConfig,
    Algorithm,
    Decision,
    Learner,
    Model,
    Population,
    Rollouts,
    setting,
)
from rlrun.algos.ppo import PPO
from rlrun.policy import Distribution, Weight


class Beta(Distribution):
    def __init__(self, size):
        super().__init__(size)
        self.outputs = 2 * size

    def concentrations(self, outputs):
        return (1 + functional.softplus(outputs)).chunk(2, dim=1)

    def mode(self, outputs):
        a, b = self.concentrations(outputs)
        return (a - b) / (a + b)

    def sample(self, outputs, weights, random):
        x, y = map(random.gamma, self.concentrations(outputs))
        return ((x - y) / (x + y)).clamp(-0.9999, 0.9999)

    def score(self, outputs, weights, choice):
        beta = torch.distributions.Beta(*self.concentrations(outputs), validate_args=False)
        return beta.log_prob((choice + 1) / 2).sum(1), beta.entropy().sum(1)


class Unsummed(Beta):
    def score(self, outputs, weights, choice):
        return choice, choice


class Net(nn.Module):
    """A small network with one `quirk`."""

    def __init__(self, inputs, outputs, quirk=None):
        super().__init__()
        self.quirk, self.hidden = quirk, 0
        seeded = torch.randn(inputs, 8)
        self.features = nn.Buffer(
            torch.from_numpy(np.random.default_rng().random((inputs, 8))).float()
            if quirk == "unseeded"
            else seeded
        )
        middle = {"dropout": nn.Dropout(0.01), "batch_norm": nn.BatchNorm1d(8)}
        self.middle = middle.get(quirk, nn.LayerNorm(8))
        self.last = nn.LazyLinear(outputs) if quirk == "lazy" else nn.Linear(8, outputs)
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        x = self.middle((x @ self.features).sin())
        match self.quirk:
            case "noise":
                x = x + torch.randn_like(x)
            case "centred":
                x = x - x.mean(0)
            case "memory":
                x = self.hidden = x + self.hidden
            case "narrow":
                return self.last(x)[:, 0]
        return self.gain * self.last(x)


class UsesTheBatch(PPO):
    class Config(PPO.Config):
        how: str = setting("rows", "What the extra loss does with its minibatch.")

    def extra_weights(self):
        return {"probe": Weight((1, self.policy.feature_width), gain=1.0)}

    def loss(self, batch, prediction):
        loss, diagnostics = super().loss(batch, prediction)
        value, probe = prediction.value, (prediction.features @ prediction.weights["probe"].T)[:, 0]
        extra = {
            "rows": lambda: (probe - batch["return"]).square(),
            "mean": lambda: (value - value.mean()).square(),
            "scalar": lambda: value.var(),
            "dormant": lambda: value * (batch["reward"].amax() > 1e9),
            "roll": lambda: (value - value.roll(1)).square(),
            "softmax": lambda: value.softmax(0),
            "length": lambda: value / len(value),
            "column": lambda: value[:, None],
        }[self.settings.how]()
        return loss + extra, diagnostics | {"loss/extra": extra}


class Anneals(PPO):
    """Keeps a weight of its loss in a Python number, and lowers it after each iteration."""

    def __init__(self, setup):
        super().__init__(setup)
        self.weight = 1.0

    def learn(self):
        super().learn()
        self.weight *= 0.999

    def loss(self, batch, prediction):
        loss, diagnostics = super().loss(batch, prediction)
        return self.weight * loss, diagnostics


class Reinforce(Algorithm):
    """For one-step tasks, from the shared collector and learner alone."""

    class Config(AlgoConfig):
        default_rates = {"adamw": 0.02}  # noqa: RUF012

    def __init__(self, setup):
        super().__init__(setup)
        self.model = Model(self.policy, self.policy.head.weights(0.5))
        self.collector = Rollouts(setup, 32, 4, self.act)
        data, shape = self.collector.data, self.collector.shape
        self.learner = Learner(setup, self.model, self.loss, data, shape, epochs=1, minibatches=2)

    def act(self, obs, memory, random):
        policy, weights = self.policy, self.model.views
        features = policy.features(weights, policy.inputs(obs, memory))
        choice = policy.head.sample(policy.actor(weights, features)[0], weights, random)
        return Decision(choice, policy.remember(memory, obs, choice, None), {"features": features})

    def loss(self, weights, batch):
        outputs, _ = self.policy.actor(weights, batch["features"])
        return -self.policy.head.score(outputs, weights, batch["choice"])[0] * batch["reward"], {}

    def collect(self):
        self.collector.collect()

    def learn(self):
        self.learner.learn()


class Casual(Algorithm):
    """A random search that keeps its state as a script would, and draws global random numbers."""

    def __init__(self, setup):
        super().__init__(setup)
        self.generation, self.history = 0, []
        self.centre = torch.zeros_like(self.policy.weights, requires_grad=True)
        self.adam = torch.optim.Adam([self.centre], lr=0.1)
        self.noise = torch.zeros(8, len(self.centre))
        self.collector = Population(setup, 8, lambda: self.policy.weights + self.noise)

    def collect(self):
        self.generation += 1
        self.noise.copy_(torch.randn_like(self.noise) / self.generation)
        self.collector.collect()

    def learn(self):
        scores = self.collector.scores().candidates.float()
        self.history.append(float(scores.mean()))
        self.centre.grad = -(scores - float(np.mean(self.history))) @ self.noise
        self.adam.step()
        self.policy.weights.copy_(self.centre)
