"""The `algo` group."""

from typing import Literal

from rlrun.config.section import (
    BelowOne,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Section,
    setting,
)


class PpoConfig(Section):
    """Proximal policy optimization with generalized advantage estimation."""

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


class ArsConfig(Section):
    """Augmented random search: no gradients, and the whole population in one batch."""

    name: Literal["ars"] = "ars"
    directions: Count | None = setting(
        32, "Directions tried per generation; null for 4 + 3 floor(ln(weights))."
    )
    top: Count | None = setting(None, "How many of the best directions count; null for all.")
    episodes: Count = setting(
        1, "Episodes that each candidate's score is the mean of. Raise it if their luck varies."
    )
    horizon: Count | None = setting(
        None,
        "End training episodes after this many steps. A gait may need only 250.",
    )
    sigma: Positive = setting(0.05, "Size of the perturbations.")
    antithetic: bool = setting(True, "Try both signs of each direction, from the same start.")
    momentum: BelowOne = setting(
        0.0, "Above 0, grow the components of a step that agree with earlier steps."
    )
    sampling: Literal["gaussian", "graycode"] = setting("gaussian", "How directions are drawn.")
    precision: Positive = setting(4.0, "With graycode, sizes run from exp(-precision) to 1.")
    lipschitz: bool = setting(
        False, "Also score the unperturbed policy, and weigh directions by their curvature."
    )
    alive_bonus: Real = setting(0.0, "Subtracted from each step's reward, in training only.")


AlgoConfig = PpoConfig | ArsConfig
