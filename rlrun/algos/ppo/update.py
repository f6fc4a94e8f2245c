"""Improves the model on a rollout, one minibatch at a time."""

import functools

import torch
from torch import Tensor, nn

from rlrun.algos.ppo.lanes import Lane, can_split, split, whole
from rlrun.algos.ppo.loss import DIAGNOSTICS, Loss
from rlrun.algos.ppo.model import ActorCritic
from rlrun.config.algo import PpoConfig
from rlrun.config.combinations import sequence_steps
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.engine import Step, is_asynchronous
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import LearningRate
from rlrun.optim.rules import clip_factor
from rlrun.team import Team
from rlrun.tensors import Tensors, as_tensors


class Updater(nn.Module):
    def __init__(
        self, model: ActorCritic, loss: Loss, config: Config, algo: PpoConfig, team: Team
    ) -> None:
        super().__init__()
        self._parts = (model,)  # the trainer owns it and saves it
        self._loss, self._algo, self._team = loss, algo, team
        self._limits = as_tensors(algo, "max_grad_norm", "target_kl")

        # A minibatch is a set of sequences, which are single samples unless the policy recurs.
        envs, length = algo.num_envs // team.size, sequence_steps(config, algo)
        self._starts = torch.arange(algo.rollout_steps * envs).view(-1, envs)[::length].flatten()
        self._offsets = envs * torch.arange(length)[:, None]
        updates = algo.epochs * algo.minibatches
        self._order = self._starts.repeat(algo.epochs).view(updates, -1).clone()
        self._update = torch.zeros(1, dtype=torch.long)
        self._goes_on = torch.ones((), dtype=torch.bool)
        self._totals = torch.zeros(len(DIAGNOSTICS) + 2)  # then the norm, and a count

        self.optimizer = FlatOptimizer(config.optim, model.layout.shapes)
        self.rate = LearningRate(config.schedule, config.optim.lr, updates)

        sequences, size = self._order.shape[1], model.layout.size + len(DIAGNOSTICS)
        share = 1 / (sequences * length * team.size)
        self._lanes: list[Lane] = []
        if can_split(config, model.policy):
            self._lanes = split(sequences, length, settled(config.threads), share, size)
        if team.size == 1 and sum(lane.chunks for lane in self._lanes) <= 1:
            self._shares = torch.full((sequences * length,), share)
            self.steps = [Step(self._descend_by_whole_minibatch, uses_autograd=True)]
        else:
            self._lanes = self._lanes or [whole(sequences, length, share, size)]
            adders = [functools.partial(self._add_chunk, lane) for lane in self._lanes]
            self.steps = [Step(*adders, uses_autograd=True), Step(self._descend_by_lanes)]

    def shuffle(self, generator: torch.Generator) -> None:
        """Draw the order of the samples for all of the next iteration's epochs."""
        for order in self._order.view(self._algo.epochs, -1):
            shuffle = torch.randperm(order.numel(), generator=generator, device=order.device)
            torch.index_select(self._starts, 0, shuffle, out=order)

    def begin(self, iteration: Tensor, total_iterations: Tensor) -> None:
        """Get ready for `learn`, as part of a step."""
        self._update.zero_()
        self._totals.zero_()
        self._goes_on.fill_(True)
        self.rate.plan(iteration, total_iterations)

    def learn(self) -> None:
        # The step stops itself at the KL limit. A look saves the further epochs, where it is free.
        may_look = self._algo.target_kl is not None and not is_asynchronous(self._goes_on.device)
        epochs, minibatches = self._algo.epochs, self._algo.minibatches
        for updates in [minibatches] * epochs if may_look else [minibatches * epochs]:
            self._run_updates(updates)
            if may_look and not self._goes_on:
                break

    def means(self) -> Tensors:
        """Of `DIAGNOSTICS` and the gradient's norm, over the updates since `begin`."""
        means = self._totals[:-1] / self._totals[-1]
        return dict(zip((*DIAGNOSTICS, "train/gradient_norm"), means, strict=True))

    def _run_updates(self, count: int) -> None:
        if len(self.steps) == 1:
            self.steps[0].run(count)
            return
        (add_chunks, descend), (first, *others) = self.steps, self._lanes
        for _ in range(count):
            add_chunks.run(first.chunks)
            if self._team.size > 1:
                for lane in others:  # so that the ranks exchange one message
                    first.total += lane.total
                    lane.total.zero_()
                self._team.sum_(first.total)
            descend.run(1)

    def _descend_by_whole_minibatch(self) -> None:
        rows = self._order.index_select(0, self._update) + self._offsets
        self._descend(*self._loss.gradient(rows, self._shares))

    def _add_chunk(self, lane: Lane) -> None:
        positions, shares = lane.next_chunk()
        rows = self._order[self._update, positions] + self._offsets
        lane.add(torch.cat(self._loss.gradient(rows, shares)))

    def _descend_by_lanes(self) -> None:
        total = functools.reduce(torch.add, [lane.total for lane in self._lanes])
        self._descend(total[: -len(DIAGNOSTICS)], total[-len(DIAGNOSTICS) :])

    def _descend(self, gradient: Tensor, diagnostics: Tensor) -> None:
        (model,), limits, kl = self._parts, self._limits, diagnostics[0]
        norm = torch.linalg.vector_norm(gradient)
        if "max_grad_norm" in limits:
            gradient = gradient * clip_factor(norm, limits["max_grad_norm"])
        measured = torch.cat([diagnostics, torch.stack([norm, torch.ones_like(norm)])])
        self._totals += torch.where(self._goes_on, measured, 0.0)
        enabled = None
        if "target_kl" in limits:
            enabled = self._goes_on.logical_and_(kl <= limits["target_kl"])
        lr = self.rate.advance(self._update, kl, enabled)
        self.optimizer.step(model.weights, gradient, lr, enabled)
        self._update += 1
