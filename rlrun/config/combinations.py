"""Refuses settings that are valid one by one but make no sense together."""

from rlrun.config.algo import AlgoConfig, CustomAlgoConfig
from rlrun.config.latency import LatencyConfig, LinkConfig
from rlrun.config.optim import AdaptiveKlConfig, DecayConfig
from rlrun.config.randomize import check_ranges
from rlrun.config.schema import Config
from rlrun.config.section import refuse_if_set
from rlrun.config.span import Span
from rlrun.errors import UsageError


def check_combinations(config: Config) -> None:
    for section in (config.env, config.policy):
        section.check()
    check_algorithm(config.algo, config)
    _check_schedule(config)
    _check_latency(config.latency)
    check_ranges(config.randomize)
    for key in () if config.init_from else ("init_critic", "init_noise"):
        refuse_if_set(config, key, "init_from")
    if config.optim.lr * config.optim.weight_decay >= 1:
        raise UsageError(
            f"optim.weight_decay={config.optim.weight_decay} at optim.lr={config.optim.lr} would "
            "erase the weights in one update. Their product must be below 1."
        )


def check_algorithm(settings: AlgoConfig, config: Config) -> None:
    settings.check()
    settings.check_with(config.policy)
    is_known = not isinstance(settings, CustomAlgoConfig)
    if isinstance(config.schedule, AdaptiveKlConfig) and is_known and not settings.has_kl:
        raise UsageError(
            f"schedule=adaptive_kl needs a KL, which algo={config.algo.name} does not have. "
            "Choose schedule=constant, cosine or linear."
        )


def _check_schedule(config: Config) -> None:
    schedule = config.schedule
    if isinstance(schedule, AdaptiveKlConfig) and not (
        schedule.min_lr <= config.optim.lr <= schedule.max_lr
    ):
        raise UsageError(
            f"optim.lr={config.optim.lr} must lie between schedule.min_lr={schedule.min_lr} and "
            f"schedule.max_lr={schedule.max_lr}. Change it, or widen them."
        )
    if isinstance(schedule, DecayConfig) and schedule.warmup_steps is not None:
        refuse_if_set(schedule, "schedule.warmup_fraction", "schedule.warmup_steps=null")
        if schedule.lr_decay_steps and schedule.lr_decay_steps <= schedule.warmup_steps:
            raise UsageError(
                f"schedule.lr_decay_steps={schedule.lr_decay_steps} must be greater than "
                f"schedule.warmup_steps={schedule.warmup_steps}."
            )


def _check_latency(latency: LatencyConfig) -> None:
    links: dict[str, LinkConfig] = {"obs": latency.obs, "action": latency.action}
    for name, sensor in latency.sensors.items():
        links[f"sensors.{name}"] = sensor.over(latency.obs)
        if "." in name:
            raise UsageError(f"The sensor name {name} must have _ in place of each dot.")
    for name, link in links.items():
        low, high, _ = Span.parse(link.lag)
        if low != high and not link.per_env and link.hold_prob == 1:
            raise UsageError(
                f"latency.{name}.per_env=false would draw one lag from {link.lag} for the whole "
                f"run. Set latency.{name}.hold_prob below 1, so that it changes."
            )
