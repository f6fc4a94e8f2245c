"""PPO's settings, with their checks, default rates and search space."""

from typing import ClassVar, Literal

from rlrun.config.algo import AlgoConfig, check_minibatches
from rlrun.config.policy import GruConfig, PolicyConfig
from rlrun.config.section import (
    BelowOne,
    Count,
    Fraction,
    NonNegative,
    Positive,
    refuse_if_set,
    setting,
)
from rlrun.errors import UsageError


class PpoConfig(AlgoConfig):
    """Proximal policy optimization with generalized advantage estimation."""

    algorithm: ClassVar = "rlrun.algos.ppo:PPO"
    default_rates: ClassVar = {"adamw": 2e-3, "lamb": 1e-2, "sgd": 0.03}
    size_keys: ClassVar = "algo.num_envs or algo.rollout_steps"
    has_kl: ClassVar = True

    name: Literal["ppo"] = "ppo"
    num_envs: Count = setting(16, "Environments stepped together, over all ranks.")
    rollout_steps: Count = setting(128, "Steps of each environment between updates.")
    epochs: Count = setting(8, "Passes over each rollout.")
    minibatches: Count = setting(8, "Optimizer updates per pass. Must divide the rollout.")
    gamma: Fraction = setting(0.99, "Discount.")
    gae_lambda: Fraction = setting(0.95, "GAE's trade between bias (0) and variance (1).")
    clip_ratio: Positive = setting(0.2, "How far the probability ratio may move from 1.")
    clip_value: Positive | None = setting(
        None, "How far a value may move in one iteration, in scaled reward; null for no limit."
    )
    max_grad_norm: Positive | None = setting(1.0, "The gradient's norm is clipped to this.")
    value_coef: NonNegative = setting(0.5, "Weight of the critic's squared error.")
    entropy_coef: NonNegative = setting(0.0, "Weight of the entropy bonus.")
    symmetry_coef: NonNegative = setting(
        1.0, "For a task with a `mirror_image`, the weight of the actions' squared asymmetry."
    )
    target_kl: Positive | None = setting(
        None, "End an update at the first minibatch whose KL passes this; null never does."
    )
    scale_rewards: bool = setting(True, "Divide rewards by the spread of the discounted return.")
    initial_std: Positive = setting(
        0.6, "Initial noise of continuous actions, where 1 is half of their range."
    )
    noise_correlation: BelowOne = setting(
        0.0, "Correlation of that noise from step to step. High values explore more widely."
    )
    privileged_critic: bool = setting(
        True, "Also show the critic the undelayed observation, or the simulator's critic group."
    )
    sequence_steps: Count = setting(
        16, "With policy=gru, the steps that a gradient flows back through."
    )

    def check_with(self, policy: PolicyConfig) -> None:
        if self.num_envs * self.rollout_steps < 2:
            raise UsageError(
                "algo.num_envs=1 x algo.rollout_steps=1 is one sample, whose advantage cannot be "
                "normalized. Raise one."
            )
        check_minibatches(
            self.num_envs, self.rollout_steps, self.minibatches, self.unrolled_steps(policy)
        )
        if not isinstance(policy, GruConfig):
            refuse_if_set(self, "algo.sequence_steps", "policy=gru")

    def for_single_env(self) -> dict[str, int]:
        usual = PpoConfig()
        if self.num_envs != usual.num_envs:
            return {}
        return {"num_envs": 1, "rollout_steps": self.rollout_steps * self.num_envs}

    def search_space(self) -> dict[str, str]:
        return {
            "gamma": "choice(0.9,0.95,0.98,0.99,0.995,0.999)",
            "gae_lambda": "interval(0.8,0.99)",
            "clip_ratio": "interval(0.1,0.4)",
            "entropy_coef": "tag(log,interval(1e-5,3e-2))",
        }

    def unrolled_steps(self, policy: PolicyConfig) -> int:
        """The length of the unbroken sequences that minibatches are made of."""
        return min(self.sequence_steps, self.rollout_steps) if isinstance(policy, GruConfig) else 1
