"""PPO's clipped objective, on any rows of a rollout."""

import torch
from torch import Tensor

from rlrun.algos.ppo.model import CRITIC_HIDDEN, LOG_STD, ActorCritic
from rlrun.config.algo import PpoConfig
from rlrun.policy.policy import HIDDEN
from rlrun.tensors import Tensors, as_tensors

# The KL comes first, since the update itself reads it.
DIAGNOSTICS = ("train/kl", "train/clip_fraction", "train/entropy", "loss/policy", "loss/value")


class Loss:
    """Reads `inputs` and `rollout`, whose tensors are [steps, envs, ...], whenever it is called."""

    def __init__(
        self, model: ActorCritic, inputs: Tensors, rollout: Tensors, config: PpoConfig
    ) -> None:
        self._model = model
        self._inputs = {key: value.flatten(0, 1) for key, value in inputs.items()}
        self._samples = {key: value.flatten(0, 1) for key, value in rollout.items()}
        self._given = as_tensors(config, "clip_ratio", "clip_value", "value_coef", "entropy_coef")

    def gradient(self, rows: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and `DIAGNOSTICS`, as sums over the samples at `rows` times their `shares`.

        `rows` is [length, sequences], and `shares` has an entry for each of its values.
        """
        model = self._model
        with torch.enable_grad():
            weights = model.weights.detach().requires_grad_()
            losses, diagnostics = self._per_sample(model.layout.views(weights), rows)
            (gradient,) = torch.autograd.grad((losses * shares).sum(), weights)
        return gradient, torch.stack([(each.detach() * shares).sum() for each in diagnostics])

    def _per_sample(self, weights: Tensors, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        model, given, flat_rows = self._model, self._given, rows.flatten()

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
        policy_loss = -torch.minimum(ratio * advantage, clipped_ratio * advantage)

        target = sample("return")
        value_loss = (value - target).square()
        if "clip_value" in given:
            before, reach = sample("value"), given["clip_value"]
            clipped_value = before + (value - before).clamp(-reach, reach)
            value_loss = torch.maximum(value_loss, (clipped_value - target).square())
        loss = policy_loss + given["value_coef"] * value_loss - given["entropy_coef"] * entropy

        with torch.no_grad():
            kl, is_clipped = ratio - 1 - log_ratio, (ratio != clipped_ratio).float()
        return loss, [kl, is_clipped, entropy, policy_loss, value_loss]
