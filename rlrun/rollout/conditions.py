"""The environment that a config describes: a simulator, with its latency and randomization."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlrun.config.schema import Conditions
from rlrun.config.section import Auto
from rlrun.config.span import Span
from rlrun.errors import UsageError
from rlrun.latency import actions
from rlrun.latency.link import is_perfect
from rlrun.latency.observations import SensedEnv, affects_observations
from rlrun.sim.contract import Batch, Env, Spec
from rlrun.sim.simulator import Simulator

# With `episode_cap=auto`, an episode that lasts this long counts as endless.
LONGEST_EPISODE = 120_000


def check_conditions(conditions: Conditions, spec: Spec) -> None:
    """Refuse latency and randomization that do not fit this simulator."""
    affects_observations(conditions.latency, spec)
    is_perfect(actions.KEY, conditions.latency.action, spec.dt)
    actions.initial_action(spec.actions, conditions.latency.action.initial)
    for name in conditions.randomize:
        if name in spec.withheld:
            raise UsageError(f"randomize.{name} is not offered: {spec.withheld[name]}.")
        if name not in spec.parameters:
            raise UsageError(
                f"randomize.{name} is not a physical parameter of this environment, "
                f"which has: {', '.join(spec.parameters) or 'none'}."
            )


def build_env(
    simulator: Simulator,
    batch: Batch,
    variants: Sequence[Conditions],
    extra_noise: Tensor | None = None,
) -> Env:
    """A batch in which env i follows `variants[i % len(variants)]`.

    The variants may differ in their lags, noise and randomization.
    """
    spec = simulator.spec
    if spec.is_single and batch.size > 1:
        raise UsageError(
            f"This env has a single instance, and cannot run as {batch.size}. Set algo.num_envs=1."
        )
    batch = dataclasses.replace(batch, factors=_factors(variants, batch.size))
    latencies = [variant.latency for variant in variants]
    with torch.device(batch.device):
        env = simulator.make(batch)
        if not all(is_perfect(actions.KEY, latency.action, spec.dt) for latency in latencies):
            env = actions.ActuatedEnv(env, [latency.action for latency in latencies])
        if extra_noise is not None or any(affects_observations(each, spec) for each in latencies):
            env = SensedEnv(env, latencies, extra_noise)
    return env


def episode_limit(cap: int | Auto, spec: Spec) -> int:
    """The most steps that an evaluation gives one episode."""
    return spec.max_steps or (cap if isinstance(cap, int) else LONGEST_EPISODE)


def _factors(variants: Sequence[Conditions], size: int) -> dict[str, np.ndarray]:
    factors = {}
    for name in sorted({name for variant in variants for name in variant.randomize}):
        ranges = np.array([Span.parse(variant.randomize.get(name, 1))[:2] for variant in variants])
        factors[name] = ranges[np.arange(size) % len(variants)].T
    return factors
