"""REINFORCE, from the collector and the learner that PPO uses."""

from typing import ClassVar

import torch

from rlrun.algos import AlgoConfig, Algorithm, Learner, Model, Rollouts, setting


class Reinforce(Algorithm):
    class Config(AlgoConfig):
        default_rates: ClassVar = {"adamw": 0.005}
        gamma: float = setting(0.98, "Discount.", ge=0, le=1)

    def __init__(self, setup):
        super().__init__(setup)
        self.model = Model(self.policy)
        self.collector = Rollouts(setup, num_envs=32, steps=128, act=self.model.act)
        data, shape = self.collector.data, self.collector.shape
        data["advantage"] = torch.zeros(shape)
        self.learner = Learner(setup, self.model, self.loss, data, shape, epochs=1, minibatches=4)

    def collect(self):
        self.collector.collect()

    def learn(self):
        data = self.collector.data
        returns, goes_on = data["reward"].clone(), ~(data["terminated"] | data["truncated"])
        for t in reversed(range(len(returns) - 1)):
            returns[t] += self.settings.gamma * goes_on[t] * returns[t + 1]
        returns -= returns.mean(1, keepdim=True)
        data["advantage"].copy_(returns / (returns.std() + 1e-8))
        self.learner.learn()

    def loss(self, weights, batch):
        outputs = self.model.outputs(weights, batch)
        log_prob, entropy = self.policy.head.score(outputs, weights, batch["choice"])
        return -log_prob * batch["advantage"], {"train/entropy": entropy}
