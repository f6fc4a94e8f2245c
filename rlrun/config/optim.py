"""The `optim` and `schedule` groups."""

from typing import Literal

from rlrun.config.section import (
    BelowOne,
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    Section,
    setting,
)


class _Optimizer(Section):
    lr: Positive = setting(1e-3, "Peak learning rate. The default depends on `algo` and `optim`.")
    weight_decay: NonNegative = setting(0.0, "Each update multiplies weights by 1 - lr * this.")


class _Adam(_Optimizer):
    betas: tuple[BelowOne, BelowOne] = setting((0.9, 0.999), "Decay of Adam's two averages.")
    eps: Positive = setting(1e-7, "Added to the denominator.")


class AdamWConfig(_Adam):
    """Adam with decoupled weight decay."""

    name: Literal["adamw"] = "adamw"


class LambConfig(_Adam):
    """Adam's direction, with each matrix's step in proportion to its size."""

    name: Literal["lamb"] = "lamb"


class SgdConfig(_Optimizer):
    """The plain step."""

    name: Literal["sgd"] = "sgd"


OptimConfig = AdamWConfig | LambConfig | SgdConfig


class DecayConfig(Section):
    warmup_fraction: BelowOne = setting(0.02, "Share of the schedule spent rising from 0.")
    min_lr_ratio: Fraction = setting(0.1, "The final rate, as a share of the peak.")
    warmup_steps: CountOrZero | None = setting(
        None, "The warm-up in optimizer updates, in place of the fraction."
    )
    lr_decay_steps: Count | None = setting(
        None, "The update at which the decay ends; null for the end of the run."
    )


class CosineConfig(DecayConfig):
    """A warm-up, then half a cosine."""

    name: Literal["cosine"] = "cosine"


class LinearConfig(DecayConfig):
    """A warm-up, then a straight line down."""

    name: Literal["linear"] = "linear"


class ConstantConfig(Section):
    """The same rate throughout."""

    name: Literal["constant"] = "constant"


class AdaptiveKlConfig(Section):
    """Steers the rate to keep each minibatch's KL near a target, if the algorithm has one."""

    name: Literal["adaptive_kl"] = "adaptive_kl"
    target_kl: Positive = setting(
        0.01, "Above twice this the rate is divided by 1.5; below half, multiplied."
    )
    min_lr: Positive = setting(1e-5, "The lowest rate.")
    max_lr: Positive = setting(1e-2, "The highest rate.")


ScheduleConfig = CosineConfig | LinearConfig | ConstantConfig | AdaptiveKlConfig
