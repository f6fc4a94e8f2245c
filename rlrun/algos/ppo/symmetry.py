"""The loss that makes a policy answer a mirrored observation with the mirrored action."""

import torch
from torch import Tensor

from rlrun.algos.learner import Minibatch
from rlrun.algos.ppo.model import Prediction
from rlrun.config.section import settled
from rlrun.core.symmetry import Mirror, Reflection
from rlrun.policy import Policy
from rlrun.policy.normalizer import CLIP
from rlrun.policy.policy import HIDDEN


class Symmetry:
    """It works on the actor's inputs, history and all."""

    def __init__(self, mirror: Mirror, policy: Policy) -> None:
        self._policy = policy
        self._frames = 1 + settled(policy.config.obs_history)
        parts = [mirror.observation] * self._frames
        parts += [mirror.action] * settled(policy.config.action_history)
        self._inputs, self._action = _Reflector(parts), _Reflector([mirror.action])

    def error(self, batch: Minibatch, prediction: Prediction) -> Tensor:
        """For each sample, the mean square by which its action is not mirrored."""
        actor, mode = self._policy.actor, self._policy.head.mode
        weights, outputs = prediction.weights, prediction.outputs
        first_state, done = batch.recurrence(HIDDEN)
        if first_state is not None:
            # A memory has no known mirror image, so both sides begin without one.
            first_state = torch.zeros_like(first_state)
            outputs = actor.unroll(weights, prediction.features, first_state, done)
        mirrored = actor.unroll(weights, self._mirrored(prediction.features), first_state, done)
        return (mode(mirrored) - self._action(mode(outputs))).square().mean(1)

    def _mirrored(self, inputs: Tensor) -> Tensor:
        normalizer = self._policy.normalizer
        if normalizer is None:
            return self._inputs(inputs)
        # Earlier actions follow the frames, and are not normalized.
        rest = inputs.shape[1] - self._frames * len(normalizer.gain)
        gain = torch.cat([normalizer.gain.repeat(self._frames), inputs.new_ones(rest)])
        shift = torch.cat([normalizer.shift.repeat(self._frames), inputs.new_zeros(rest)])
        return ((self._inputs(inputs / gain + shift) - shift) * gain).clamp(-CLIP, CLIP)


class _Reflector:
    """Reflections side by side."""

    def __init__(self, parts: list[Reflection]) -> None:
        sources: list[int] = []
        for part in parts:
            sources += [len(sources) + source for source in part.sources]
        self._sources = torch.tensor(sources)
        self._signs = torch.tensor([sign for part in parts for sign in part.signs])
        self._offsets = torch.tensor([offset for part in parts for offset in part.offsets])

    def __call__(self, values: Tensor) -> Tensor:
        return self._signs * values.index_select(1, self._sources) + self._offsets
