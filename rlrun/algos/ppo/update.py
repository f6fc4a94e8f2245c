"""Improves the model on a rollout, one minibatch at a time."""

import torch
from torch import Tensor, nn

from rlrun.algos.ppo.model import CRITIC_HIDDEN, LOG_STD, ActorCritic
from rlrun.config.algo import PpoConfig
from rlrun.config.combinations import sequence_steps
from rlrun.config.schema import Config
from rlrun.engine import Step
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import LearningRate
from rlrun.optim.rules import clip_factor
from rlrun.policy.policy import HIDDEN
from rlrun.team import Team
from rlrun.tensors import Tensors

# The KL comes first, since the update itself reads it.
DIAGNOSTICS = ("train/kl", "train/clip_fraction", "train/entropy", "loss/policy", "loss/value")
GRADIENT_NORM = "train/gradient_norm"
_COEFFICIENTS = (
    "clip_ratio",
    "clip_value",
    "value_coef",
    "entropy_coef",
    "max_grad_norm",
    "target_kl",
)


class Updater(nn.Module):
    """Reads the collector's `inputs` and `rollout`, and its own `advantages` and `returns`."""

    def __init__(
        self,
        model: ActorCritic,
        inputs: Tensors,
        rollout: Tensors,
        config: Config,
        algo: PpoConfig,
        team: Team,
    ) -> None:
        super().__init__()
        self._parts = (model,)  # the trainer owns it and saves it
        self._algo, self._team = algo, team
        self.advantages = torch.zeros_like(rollout["reward"])
        self.returns = torch.zeros_like(self.advantages)
        self._inputs = {key: value.flatten(0, 1) for key, value in inputs.items()}
        rollout = rollout | {"advantage": self.advantages, "return": self.returns}
        self._samples = {key: value.flatten(0, 1) for key, value in rollout.items()}
        # Tensors, so that runs that differ in them share their compiled code.
        self._coefficients = {
            name: torch.tensor(value)
            for name in _COEFFICIENTS
            if (value := getattr(algo, name)) is not None
        }

        # A minibatch is a set of sequences, which are single samples unless the policy recurs.
        (steps, envs), length = self.advantages.shape, sequence_steps(config, algo)
        self._starts = torch.arange(steps * envs).view(steps, envs)[::length].flatten()
        self._offsets = envs * torch.arange(length)[:, None]
        updates = algo.epochs * algo.minibatches
        self._order = self._starts.repeat(algo.epochs).view(updates, -1).clone()
        self._update = torch.zeros(1, dtype=torch.long)
        self._goes_on = torch.ones((), dtype=torch.bool)
        self._totals = torch.zeros(len(DIAGNOSTICS) + 2)  # then the norm, and a count

        self.optimizer = FlatOptimizer(config.optim, model.layout.shapes)
        self.rate = LearningRate(config.schedule, config.optim.lr, updates)
        if team.size == 1:
            self.steps = [Step(lambda: self._descend(*self._gradient()), uses_autograd=True)]
        else:
            self._message = torch.zeros(model.layout.size + len(DIAGNOSTICS))
            self.steps = [
                Step(self._write_message, uses_autograd=True),
                Step(self._descend_by_message),
            ]

    def learn(self, generator: torch.Generator) -> Tensor:
        """Run the epochs. Returns the means of `DIAGNOSTICS` and of the gradient's norm."""
        self._update.zero_()
        self._totals.zero_()
        self._goes_on.fill_(True)
        for order in self._order.view(self._algo.epochs, -1):
            shuffle = torch.randperm(len(order), generator=generator, device=order.device)
            torch.index_select(self._starts, 0, shuffle, out=order)
            self._run_epoch()
            # The step has stopped itself already. This only saves the time of further epochs.
            if self._algo.target_kl is not None and not self._goes_on:
                break
        return self._totals[:-1] / self._totals[-1]

    def _run_epoch(self) -> None:
        if self._team.size == 1:
            self.steps[0].repeat(self._algo.minibatches)
            return
        for _ in range(self._algo.minibatches):
            self.steps[0].run()
            self._team.sum_(self._message)
            self.steps[1].run()

    def _gradient(self) -> tuple[Tensor, Tensor]:
        (model,) = self._parts
        rows = self._order.index_select(0, self._update) + self._offsets
        with torch.enable_grad():
            weights = model.weights.detach().requires_grad_()
            loss, diagnostics = self._loss(model.layout.views(weights), rows)
            (gradient,) = torch.autograd.grad(loss, weights)
        return gradient, diagnostics

    def _loss(self, weights: Tensors, rows: Tensor) -> tuple[Tensor, Tensor]:
        """PPO's loss and its diagnostics, on the samples at `rows` ([length, sequences])."""
        (model,), given, flat_rows = self._parts, self._coefficients, rows.flatten()

        def sample(key: str) -> Tensor:
            return self._samples[key].index_select(0, flat_rows)

        hidden = critic_hidden = done = None
        if HIDDEN in self._samples:
            hidden, critic_hidden = (self._samples[key][rows[0]] for key in (HIDDEN, CRITIC_HIDDEN))
            done = (sample("terminated") | sample("truncated")).view_as(rows)
        inputs = {key: value.index_select(0, flat_rows) for key, value in self._inputs.items()}
        for_actor, for_critic = model.features(weights, inputs)
        outputs = model.policy.actor.unroll(weights, for_actor, hidden, done)
        value = model.critic.unroll(weights, for_critic, critic_hidden, done).squeeze(1)
        log_prob, entropy = model.policy.head.score(outputs, weights.get(LOG_STD), sample("choice"))

        log_ratio, advantage = log_prob - sample("log_prob"), sample("advantage")
        ratio, clip = log_ratio.exp(), given["clip_ratio"]
        clipped_ratio = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantage, clipped_ratio * advantage).mean()

        target = sample("return")
        error = (value - target).square()
        if "clip_value" in given:
            before, reach = sample("value"), given["clip_value"]
            clipped_value = before + (value - before).clamp(-reach, reach)
            error = torch.maximum(error, (clipped_value - target).square())
        value_loss, entropy = error.mean(), entropy.mean()
        loss = policy_loss + given["value_coef"] * value_loss - given["entropy_coef"] * entropy

        with torch.no_grad():
            kl = (ratio - 1 - log_ratio).mean()
            clip_fraction = (ratio != clipped_ratio).float().mean()
            return loss, torch.stack([kl, clip_fraction, entropy, policy_loss, value_loss])

    def _descend(self, gradient: Tensor, diagnostics: Tensor) -> None:
        (model,), given, kl = self._parts, self._coefficients, diagnostics[0]
        norm = torch.linalg.vector_norm(gradient)
        if "max_grad_norm" in given:
            gradient = gradient * clip_factor(norm, given["max_grad_norm"])
        measured = torch.cat([diagnostics, torch.stack([norm, torch.ones_like(norm)])])
        self._totals += torch.where(self._goes_on, measured, 0.0)
        enabled = None
        if "target_kl" in given:
            enabled = self._goes_on.logical_and_(kl <= given["target_kl"])
        lr = self.rate.advance(self._update, kl, enabled)
        self.optimizer.step(model.weights, gradient, lr, enabled)
        self._update += 1

    def _write_message(self) -> None:
        self._message.copy_(torch.cat(self._gradient()) / self._team.size)

    def _descend_by_message(self) -> None:
        self._descend(self._message[: -len(DIAGNOSTICS)], self._message[-len(DIAGNOSTICS) :])
