"""PPO from top to bottom: act, estimate the advantages, and descend on the clipped loss."""

import functools
import math
from collections import ChainMap
from typing import Any, ClassVar

import torch
from torch import Tensor

from rlrun.algos.base import Algorithm
from rlrun.algos.learner import Learner, Minibatch
from rlrun.algos.learner.loss_checks import checked_result
from rlrun.algos.ppo.advantages import gae, normalized
from rlrun.algos.ppo.bootstrap import next_values
from rlrun.algos.ppo.config import PpoConfig
from rlrun.algos.ppo.exploration import CorrelatedNoise, CorrelatedRandom
from rlrun.algos.ppo.model import ActorCritic, Prediction, fresh_memory
from rlrun.algos.ppo.reward_scale import RewardScale
from rlrun.algos.ppo.symmetry import Symmetry
from rlrun.algos.rollouts import Decision, Rollouts
from rlrun.algos.setup import Setup
from rlrun.config.section import refuse_if_set
from rlrun.core.noise import Random, seeded_generator
from rlrun.core.observations import CRITIC, MASK, Observations
from rlrun.core.tensors import Tensors, as_tensors, cpu_copies
from rlrun.engine import Step
from rlrun.policy import Memory, Weight
from rlrun.policy.distributions import Gaussian
from rlrun.policy.policy import HIDDEN
from rlrun.sim.contract import Transition

_FINAL = "final/"  # before the keys of the critic's inputs after a step
_MEANING_OF_VALUES = {"gamma", "scale_rewards"}


class PPO(Algorithm):
    Config = PpoConfig
    keys_of_format_1: ClassVar = Algorithm.keys_of_format_1 | {
        "model.policy.": None,
        "updater.": "learner.",
        "collector.episode.at_return": "collector.returns",
        "collector.episode.at_length": "collector.lengths",
        "collector.episode.at_discounted": "reward_scale.discounted",
        "collector.return_statistics.": "reward_scale.statistics.",
        "collector.exploration": "correlated_noise.values",
    }

    scratch = ("rollout",)

    settings: PpoConfig
    collector: Rollouts

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, head = self.settings, self.policy.head
        self._refuse_idle_settings()
        # Held as tensors, so that the runs of a sweep share their compiled code.
        self.coefficients = as_tensors(
            settings,
            "gamma",
            "gae_lambda",
            "clip_ratio",
            "clip_value",
            "value_coef",
            "entropy_coef",
            "symmetry_coef",
        )
        self.collector = Rollouts(
            setup,
            settings.num_envs,
            settings.rollout_steps,
            self.act,
            self.after_step,
            functools.partial(fresh_memory, self.policy),
        )
        self.model = ActorCritic(
            self.policy,
            privileged_width=self.env.spec.critic_width if settings.privileged_critic else 0,
            extra=self.extra_weights(),
            initial_std=settings.initial_std,
            generator=seeded_generator("cpu", self.clock.seed, "critic"),
        )
        self.collector.tally(CRITIC, self.model.critic_normalizer)
        shape = self.collector.shape
        self.reward_scale = RewardScale(shape, settings.gamma, setup.ranks)
        self.correlated_noise = None
        if settings.noise_correlation:
            width = head.action_layout.box_width
            self.correlated_noise = CorrelatedNoise(shape[1], width, settings.noise_correlation)
        mirror = self.env.spec.mirror
        self._symmetry = (
            Symmetry(mirror, self.policy) if mirror and settings.symmetry_coef else None
        )
        if not mirror and settings.symmetry_coef:
            refuse_if_set(settings, "algo.symmetry_coef", "a task that has a mirror_image()")

        targets = {
            key: torch.zeros(shape) for key in ("log_prob", "next_value", "advantage", "return")
        }
        self.rollout = ChainMap(targets, self.collector.data)
        self._estimate_advantages = Step(self.estimate_advantages)
        self.learner = Learner(
            setup,
            self.model,
            self._loss_with_symmetry,
            self.rollout,
            shape,
            settings.epochs,
            settings.minibatches,
            settings.unrolled_steps(self.policy.config),
            settings.max_grad_norm,
            settings.target_kl,
        )

    def extra_weights(self) -> dict[str, Weight]:
        """Extra trainable weights by name, such as those of an auxiliary head."""
        return {}

    def collect(self) -> None:
        self.collector.collect()

    def learn(self) -> None:
        if self.env.spec.is_external:  # its time-outs must be counted first, which no step can do
            self._bootstrap(int(self.rollout["truncated"][:-1].sum(0).max()))
        self._estimate_advantages()
        self.learner.learn()

    def act(self, obs: Observations, memory: Memory, random: Random) -> Decision:
        model = self.model
        inputs = model.inputs(obs, memory)
        outputs, value, states = model.step(inputs)
        if self.correlated_noise:
            random = CorrelatedRandom(random, self.correlated_noise)
        choice = self.policy.head.sample(outputs, model.views, random)
        memory = self.policy.remember(memory, obs, choice, None) | states
        return Decision(choice, memory, inputs | {"outputs": outputs, "value": value})

    def after_step(self, transition: Transition, memory: Memory) -> Tensors:
        """Keeps what the critic would be given if the episode went on."""
        inputs = self.model.inputs(transition.final_obs, memory)
        stored = {_FINAL + key: value for key, value in inputs.items() if key not in (HIDDEN, MASK)}
        return stored | {"discounted": self.reward_scale.follow(transition.reward, transition.done)}

    def estimate_advantages(self) -> None:
        rollout, spec = self.rollout, self.env.spec
        if not spec.is_external:
            self._bootstrap(math.ceil((len(rollout["value"]) - 1) / (spec.max_steps or math.inf)))
        # For the whole rollout at once, this spares each step a dozen operators.
        outputs, choice = (rollout[key].flatten(0, 1) for key in ("outputs", "choice"))
        log_prob, _ = self.policy.head.score(outputs, self.model.views, choice)
        scale = self.reward_scale.update(rollout["discounted"])
        advantages = gae(
            rollout["reward"] / scale if self.settings.scale_rewards else rollout["reward"],
            rollout["value"],
            rollout["next_value"],
            rollout["terminated"],
            rollout["truncated"],
            self.coefficients["gamma"],
            self.coefficients["gae_lambda"],
        )
        rollout["log_prob"].copy_(log_prob.view_as(advantages))
        rollout["return"].copy_(advantages + rollout["value"])
        rollout["advantage"].copy_(normalized(advantages, self.setup.ranks))

    def loss(self, batch: Minibatch, prediction: Prediction) -> tuple[Tensor, Tensors]:
        """Each sample's loss, and diagnostics whose means are logged under their tags."""
        given, advantage, target = self.coefficients, batch["advantage"], batch["return"]
        log_ratio = prediction.log_prob - batch["log_prob"]
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - given["clip_ratio"], 1 + given["clip_ratio"])
        policy_loss = -torch.minimum(ratio * advantage, clipped_ratio * advantage)

        value_loss = (prediction.value - target).square()
        if "clip_value" in given:
            move = (prediction.value - batch["value"]).clamp(
                -given["clip_value"], given["clip_value"]
            )
            value_loss = torch.maximum(value_loss, (batch["value"] + move - target).square())

        loss = (
            policy_loss
            + given["value_coef"] * value_loss
            - given["entropy_coef"] * prediction.entropy
        )
        with torch.no_grad():
            return loss, {
                "train/kl": ratio - 1 - log_ratio,
                "train/clip_fraction": (ratio != clipped_ratio).float(),
                "train/entropy": prediction.entropy,
                "loss/policy": policy_loss,
                "loss/value": value_loss,
            }

    def scalars(self) -> Tensors:
        returns = self.rollout["return"]
        unexplained = (returns - self.rollout["value"]).var(correction=0) / returns.var(
            correction=0
        )
        return {"train/explained_variance": 1 - unexplained} | self.policy.head.scalars(
            self.model.views
        )

    def stored_critic(self) -> dict[str, Any]:
        return self.model.stored_critic() | {
            "meaning": self.settings.model_dump(include=_MEANING_OF_VALUES),
            "reward_scale": cpu_copies(self.reward_scale.statistics.state_dict()),
        }

    def load_critic(self, stored: dict[str, Any]) -> str | None:
        for key in sorted(_MEANING_OF_VALUES):
            if stored["meaning"][key] != getattr(self.settings, key):
                return f"it was trained with algo.{key}={stored['meaning'][key]}"
        if not self.model.load_critic(stored):
            return "it has other inputs"
        self.reward_scale.statistics.load_state_dict(stored["reward_scale"])
        return None

    def _loss_with_symmetry(self, weights: Tensors, batch: Minibatch) -> tuple[Tensor, Tensors]:
        prediction = self.model.predict(weights, batch)
        result = self.loss(batch, prediction)
        if self._symmetry is None:
            return result
        loss, diagnostics = checked_result(result, len(prediction.value))
        error = self._symmetry.error(batch, prediction)
        return loss + self.coefficients["symmetry_coef"] * error, diagnostics | {
            "loss/symmetry": error
        }

    def _bootstrap(self, most_time_outs: int) -> None:
        rollout = self.rollout
        finals = {
            key.removeprefix(_FINAL): rollout[key] for key in rollout if key.startswith(_FINAL)
        }
        rollout["next_value"].copy_(
            next_values(
                rollout["value"], rollout["truncated"], finals, self.model.value, most_time_outs
            )
        )

    def _refuse_idle_settings(self) -> None:
        continuous = self.policy.head.continuous
        if not (continuous and continuous.weights(1.0)):
            refuse_if_set(
                self.settings, "algo.initial_std", "continuous actions with a learned spread"
            )
        if not isinstance(continuous, Gaussian):
            refuse_if_set(
                self.settings, "algo.noise_correlation", "continuous actions that are Gaussian"
            )
