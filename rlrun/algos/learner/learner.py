"""Improves a model on a rollout, one minibatch at a time."""

import functools
import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rlrun.algos.learner.lanes import Lane, split
from rlrun.algos.learner.loss_checks import check_trains_all, checked_result
from rlrun.algos.learner.minibatch import Loss, Minibatch
from rlrun.algos.learner.model import Model
from rlrun.algos.learner.separability import is_separable
from rlrun.algos.setup import Setup
from rlrun.config.algo import check_minibatches
from rlrun.core.noise import seeded_generator
from rlrun.core.tensors import Tensors, borrow, lasting_zeros
from rlrun.engine import Sample, Step, is_asynchronous
from rlrun.errors import UsageError
from rlrun.optim.flat import FlatOptimizer
from rlrun.optim.rate import LearningRate
from rlrun.optim.rules import clip_factor

KL = "train/kl"  # the diagnostic that `target_kl` and `schedule=adaptive_kl` go by

_SAMPLED_ROWS = 128


class Learner(nn.Module):
    """Owns the shuffling, the threads' lanes, the ranks' exchange, clipping and the optimizer.

    `data` holds tensors that begin with `shape`, which is [steps, envs]. It is read anew in each
    `learn`. A minibatch is made of unbroken sequences of `sequence_steps`.
    """

    model: Model

    def __init__(
        self,
        setup: Setup,
        model: Model,
        loss: Loss,
        data: Mapping[str, Tensor],
        shape: tuple[int, int],
        epochs: int,
        minibatches: int,
        sequence_steps: int = 1,
        max_grad_norm: float | None = None,
        target_kl: float | None = None,
    ) -> None:
        super().__init__()
        borrow(self, model=model)
        (steps, envs), world_size, updates = shape, setup.ranks.size, epochs * minibatches
        check_minibatches(envs * world_size, steps, minibatches, sequence_steps, world_size)
        rows = steps * envs // minibatches
        # The actor and a critic each keep every activation and its gradient.
        activations = 16 * rows * model.policy.activations
        setup.reserve(activations + 8 * epochs * steps * envs + 32 * model.layout.size)
        self._setup, self._loss, self._data = setup, loss, data
        self._epochs, self._minibatches = epochs, minibatches
        self._max_grad_norm, self._target_kl = (
            None if limit is None else torch.tensor(limit) for limit in (max_grad_norm, target_kl)
        )
        self.optimizer = FlatOptimizer(setup.optim, model.layout.shapes)
        self.rate = LearningRate(setup.schedule, setup.optim.lr, updates)
        self._total_iterations = (setup.clock.total_steps / (steps * envs * world_size)).ceil()

        self._starts = torch.arange(steps * envs).view(-1, envs)[::sequence_steps].flatten()
        self._offsets = envs * torch.arange(sequence_steps)[:, None]
        self._order = self._starts.repeat(epochs).view(updates, -1).clone()
        self._update = torch.zeros(1, dtype=torch.long)
        self._goes_on = torch.ones((), dtype=torch.bool)
        self._tags: list[str] = []  # of the diagnostics, once the loss has been called
        self._totals = torch.zeros(0)  # of those, the gradient's norm, and 1 for each update

        self._lanes = split(
            self._order.shape[1], sequence_steps, setup.lanes, 1 / (rows * world_size)
        )
        self._beginning = Step(self._begin, is_local=True)
        self._updates = self._update_steps()
        self.steps = [*self._updates, self._beginning]

    def learn(self) -> None:
        """Run all the epochs."""
        self._beginning()
        # Past the KL limit, updates change nothing. A CPU skips them, but a GPU would have to wait.
        if self._target_kl is None or is_asynchronous(self._goes_on.device):
            self._run_updates(self._epochs * self._minibatches)
            return
        for _ in range(self._epochs):
            self._run_updates(self._minibatches)
            if not self._goes_on:
                break

    # `Algorithm` calls the next three.

    def shuffle(self) -> None:
        """Draw the order of the samples for all of this iteration's epochs."""
        device = self._order.device
        generator = seeded_generator(device, *self._setup.clock.stream(), "shuffle")
        for order in self._order.view(self._epochs, -1):
            shuffle = torch.randperm(order.numel(), generator=generator, device=device)
            torch.index_select(self._starts, 0, shuffle, out=order)

    def conclude(self) -> Tensors:
        """Publish the policy's weights. Returns the means of this iteration's diagnostics."""
        self.model.publish()
        means = zip((*self._tags, "train/gradient_norm"), self._means(), strict=True)
        return {**dict(means), "train/lr": self.rate.current}

    def must_be_finite(self) -> Tensors:
        return {"the loss": self._means()[-1], "a weight": self.model.weights}

    def _means(self) -> Tensor:
        return self._totals[:-1] / self._totals[-1]

    def _update_steps(self) -> list[Step]:
        length, sequences = len(self._offsets), self._order.shape[1]
        sampled = min(sequences, math.ceil(_SAMPLED_ROWS / length))
        sample = Sample(
            functools.partial(self._try, sampled), sampled / sequences, self._separable_rows
        )
        with_gradient = functools.partial(Step, uses_autograd=True, is_local=True, sample=sample)
        if self._setup.ranks.size == 1 and sum(lane.chunks for lane in self._lanes) == 1:
            return [with_gradient(self._descend_by_whole_minibatch)]
        adders = [functools.partial(self._add_chunk, lane) for lane in self._lanes]
        return [with_gradient(*adders), Step(self._descend_by_lanes, is_local=True)]

    def _run_updates(self, count: int) -> None:
        if len(self._updates) == 1:
            self._updates[0].run(count)
            return
        (add_chunks, descend), (first, *others) = self._updates, self._lanes
        for _ in range(count):
            add_chunks.run(first.chunks)
            if self._setup.ranks.size > 1:
                for lane in others:  # so that the ranks exchange one message
                    first.total += lane.total
                    lane.total.zero_()
                self._setup.ranks.all_reduce_(first.total)
            descend.run(1)

    def _begin(self) -> None:
        self._update.zero_()
        self._totals.zero_()
        self._goes_on.fill_(True)
        self.rate.plan(self._setup.clock.iteration, self._total_iterations)

    def _descend_by_whole_minibatch(self) -> None:
        rows = self._order.index_select(0, self._update) + self._offsets
        self._descend(*self._gradient(rows, self._lanes[0].shares[0]))

    def _add_chunk(self, lane: Lane) -> None:
        positions, shares = lane.next_chunk()
        rows = self._order[self._update, positions] + self._offsets
        lane.add(torch.cat(self._gradient(rows, shares)))

    def _descend_by_lanes(self) -> None:
        total = functools.reduce(torch.add, [lane.total for lane in self._lanes])
        self._descend(*total.tensor_split([self.model.layout.size]))

    def _gradient(self, rows: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the diagnostics, as sums over these samples times their `shares`."""
        with torch.enable_grad():
            weights = self.model.weights.detach().requires_grad_()
            result = self._loss(self.model.layout.views(weights), Minibatch(self._data, rows))
            loss, diagnostics = checked_result(result, len(shares))
            if not len(self._totals):  # the first call
                check_trains_all(loss)
            (gradient,) = torch.autograd.grad((loss * shares).sum(), weights)
        sums = [(each.detach() * shares).sum().float() for each in diagnostics.values()]
        if not len(self._totals):
            self._tags, self._totals = list(diagnostics), lasting_zeros(gradient[0], len(sums) + 2)
            for lane in self._lanes:
                lane.total = lasting_zeros(gradient[0], len(gradient) + len(sums))
        return gradient, torch.stack(sums) if sums else gradient[:0]

    def _descend(self, gradient: Tensor, diagnostics: Tensor) -> None:
        norm = torch.linalg.vector_norm(gradient)
        if self._max_grad_norm is not None:
            gradient = gradient * clip_factor(norm, self._max_grad_norm)
        measured = torch.cat([diagnostics, torch.stack([norm, torch.ones_like(norm)])])
        self._totals += torch.where(self._goes_on, measured, 0.0)
        kl, enabled = self._kl(diagnostics), None
        if kl is not None and self._target_kl is not None:
            enabled = self._goes_on.logical_and_(kl <= self._target_kl)
        lr = self.rate.advance(self._update, kl, enabled)
        self.optimizer.step(self.model.weights, gradient, lr, enabled)
        self._update += 1

    def _kl(self, diagnostics: Tensor) -> Tensor | None:
        """The minibatch's KL, or None if neither `target_kl` nor the schedule uses it."""
        if self._target_kl is None and not self.rate.follows_kl:
            return None
        if KL not in self._tags:
            raise UsageError(f"A KL target needs a loss that has '{KL}' among its diagnostics.")
        return diagnostics[self._tags.index(KL)]

    def _try(self, sequences: int) -> None:
        rows = self._order[:1, :sequences] + self._offsets
        _, diagnostics = self._gradient(rows, torch.ones(rows.numel(), device=rows.device))
        self._kl(diagnostics)

    def _separable_rows(self) -> int:
        length = len(self._offsets)
        separable = is_separable(self._loss, self.model.views, self._data, length)
        return length * self._order.shape[1] if separable else 0
