"""What users bring: distributions, networks, losses and algorithms, sound and unsound."""

import secrets

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rlrun.algos import AlgoConfig, Algorithm, Learner, Model, Population, Rollouts, setting
from rlrun.algos.ars import Ars
from rlrun.algos.ppo import PPO
from rlrun.optim import Lamb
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


class Uninitialized(Beta):
    def __init__(self, size):
        self.outputs = 2 * size


class Net(nn.Module):
    """A small network with one `quirk`."""

    def __init__(self, inputs, outputs, quirk=None):
        super().__init__()
        self.quirk, self.hidden = quirk, 0
        seeded = torch.randn(inputs, 8)
        self.features = nn.Buffer(
            torch.from_numpy(
                np.random.default_rng(secrets.randbits(64)).random((inputs, 8))
            ).float()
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
            "sort": lambda: value.sort().values * prediction.log_prob,
            "cumsum": lambda: value.cumsum(0) / 100,
            "flip": lambda: value.flip(0) * prediction.log_prob,
            "pairs": lambda: (value[:, None] - value).abs().mean(1),
            "gated": lambda: (batch["advantage"].clamp(max=0) * value).roll(1) * value,
            "warm_roll": lambda: (self.clock.iteration.float() * value).roll(1) * value,
            "place": lambda: value * torch.linspace(0, 1, len(value)),
            "column": lambda: value[:, None],
        }[self.settings.how]()
        extra = self.clock.iteration.float() * extra  # warmed up from zero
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


class Mistaken(PPO):
    class Config(PPO.Config):
        how: str = setting("", "The mistake.")

    def __init__(self, setup):
        if setup.settings.how != "no_super":
            super().__init__(setup)
            self.head = nn.Linear(self.policy.feature_width, 1)

    def extra_weights(self):
        return {name: Weight((1,)) for name in {"log_std", "critic.0.bias"} & {self.settings.how}}

    def loss(self, batch, prediction):
        loss, diagnostics = super().loss(batch, prediction)
        match self.settings.how:
            case "only_loss":
                return loss
            case "key":
                loss = loss + batch["returns"]
            case "module":
                loss = loss + self.head(prediction.features)[:, 0]
            case "item":
                loss = loss * prediction.value.mean().item()
        return loss, diagnostics


class Symmetric(PPO):
    def loss(self, batch, prediction):
        loss, diagnostics = super().loss(batch, prediction)
        mirrored = self.model.outputs(prediction.weights, batch, -prediction.features)
        asymmetry = (mirrored + prediction.outputs).square().mean(1)
        change = (batch["final/vector"] - batch["vector"]).abs().mean(1)
        return loss + asymmetry, diagnostics | {"loss/asymmetry": asymmetry, "change": change}


class CountingModel(Model):
    calls = 0


class Decays(Algorithm):
    """Counts on a subclass of rlrun's `Model`, rebinds its weights, and needs real data."""

    class Config(AlgoConfig):
        default_rates = {"adamw": 0.01}  # noqa: RUF012

    def __init__(self, setup):
        super().__init__(setup)
        self.model = CountingModel(self.policy)
        self.collector = Rollouts(setup, 4, 8, self.model.act)
        self.learner = Learner(setup, self.model, self.loss, self.collector.data, (8, 4), 1, 1)

    def collect(self):
        self.collector.collect()
        self.scale = torch.tensor(1 / float(self.collector.data["reward"][-1].std()))

    def learn(self):
        self.learner.learn()
        self.model.calls += 1
        self.model.weights = self.model.weights * (1 - 0.1 / self.model.calls)

    def loss(self, weights, batch):
        return self.model.outputs(weights, batch).sum(1), {}

    def scalars(self):
        return {"scale": self.scale}


class RunningMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.count, self.mean = 0, torch.zeros(())

    def forward(self, x):
        self.count += 1
        self.mean = self.mean + (x.mean() - self.mean) / self.count
        return self.mean


class Assembled(Algorithm):
    """Its state is in rlrun's public parts and in a submodule, and it rebinds the weights."""

    def __init__(self, setup):
        super().__init__(setup)
        self.search = Ars(len(self.policy.weights), 4, momentum=0.5)
        self.offset = torch.ones_like(self.policy.weights, requires_grad=True)
        self.lamb = Lamb([self.offset], lr=0.1)
        self.baseline = nn.Sequential(RunningMean())
        self.asked = torch.zeros(8, len(self.offset))
        self.collector = Population(setup, 8, lambda: self.asked)

    def collect(self):
        self.asked.copy_(self.search.ask())
        self.collector.collect()

    def learn(self):
        scores = self.collector.scores().candidates.float()
        self.first_scorer = int(scores.nonzero().min())  # which fails on a trial's zeros
        self.offset.grad = self.search.tell(scores) + self.baseline(scores)
        self.lamb.step()
        self.policy.weights = self.search.params + self.offset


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


class Patience:
    """A callback that ends the run after some evaluations."""

    def __init__(self, evaluations):
        self.left = evaluations

    def on_evaluation(self, event):
        self.left -= 1
        if not self.left:
            event.stop()

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]
