"""Refuses settings that are valid one by one but make no sense together."""

import math

from rlrun.config.algo import ArsConfig, PpoConfig
from rlrun.config.env import GymConfig, MjlabConfig, TaskConfig
from rlrun.config.latency import LatencyConfig, LinkConfig
from rlrun.config.optim import AdaptiveKlConfig, DecayConfig
from rlrun.config.policy import GruConfig
from rlrun.config.schema import Config
from rlrun.config.section import Section
from rlrun.config.span import Span
from rlrun.errors import UsageError


def check_combinations(config: Config) -> None:
    _check_env(config)
    if isinstance(config.algo, PpoConfig):
        check_minibatches(config, config.algo)
    else:
        _check_ars(config, config.algo)
    _check_schedule(config)
    _check_latency(config.latency)
    if config.optim.lr * config.optim.weight_decay >= 1:
        raise UsageError(
            f"optim.weight_decay={config.optim.weight_decay} at optim.lr={config.optim.lr} would "
            "erase the weights in one update. Their product must be below 1."
        )


def sequence_steps(config: Config, algo: PpoConfig) -> int:
    """The length of the unbroken pieces that PPO's minibatches are made of."""
    if not isinstance(config.policy, GruConfig):
        return 1
    return min(algo.sequence_steps, algo.rollout_steps)


def check_minibatches(config: Config, algo: PpoConfig, ranks: int = 1) -> None:
    length = sequence_steps(config, algo)
    shape = f"algo.num_envs={algo.num_envs} x algo.rollout_steps={algo.rollout_steps}"
    if algo.num_envs % ranks:
        raise UsageError(f"algo.num_envs={algo.num_envs} must be a multiple of the {ranks} ranks.")
    if algo.num_envs * algo.rollout_steps < 2:
        raise UsageError(f"{shape} is one sample, whose advantage cannot be normalized. Raise one.")
    if algo.rollout_steps % length:
        raise UsageError(
            f"algo.sequence_steps={length} must divide algo.rollout_steps={algo.rollout_steps}. "
            f"Try algo.sequence_steps={math.gcd(length, algo.rollout_steps)}."
        )
    pieces = algo.num_envs // ranks * algo.rollout_steps // length
    if pieces % algo.minibatches:
        unit = "samples" if length == 1 else f"sequences of {length} steps"
        raise UsageError(
            f"algo.minibatches={algo.minibatches} must divide the {pieces} {unit} that {shape} "
            f"gives{' each rank' if ranks > 1 else ''}. "
            f"Try algo.minibatches={math.gcd(pieces, algo.minibatches)}."
        )
    if not isinstance(config.policy, GruConfig):
        refuse_if_set(algo, "algo.sequence_steps", "policy=gru")


def _check_env(config: Config) -> None:
    env = config.env
    if isinstance(env, TaskConfig) and not env.target:
        raise UsageError("env=task needs env.target=module:Class.")
    if isinstance(env, GymConfig) and not env.id:
        raise UsageError("env=gym needs an id, as in env.id=CartPole-v1.")
    if isinstance(env, MjlabConfig) and not env.id:
        raise UsageError("env=mjlab needs an id, as in env.id=Mjlab-Cartpole-Balance.")


def _check_ars(config: Config, algo: ArsConfig) -> None:
    if algo.top and algo.directions and algo.top > algo.directions:
        raise UsageError(
            f"algo.top={algo.top} must not exceed algo.directions={algo.directions}. "
            "A recipe may have set either. Lower algo.top, or set it to null to use them all."
        )
    if not algo.antithetic:
        refuse_if_set(algo, "algo.lipschitz", "algo.antithetic=true")
        if algo.directions == 1:
            raise UsageError("algo.antithetic=false needs algo.directions of 2 or more to compare.")
    if algo.sampling != "graycode":
        refuse_if_set(algo, "algo.precision", "algo.sampling=graycode")
    if isinstance(config.schedule, AdaptiveKlConfig):
        raise UsageError(
            "schedule=adaptive_kl needs a KL, which algo=ars does not have. "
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


def refuse_if_set(section: Section, key: str, needs: str) -> None:
    name = key.rpartition(".")[2]
    value = getattr(section, name)
    if value != type(section).model_fields[name].default:
        raise UsageError(f"{key}={value} has no effect without {needs}. Leave it out.")
