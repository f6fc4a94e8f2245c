"""The environment that a config describes: a simulator, with its latency and randomization."""

import dataclasses
from collections.abc import Mapping, Sequence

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
from rlrun.sim.contract import Batch, Env, Simulator, Spec

# With `episode_cap=auto`, an episode that lasts this long counts as endless.
LONGEST_EPISODE = 120_000


def check_conditions(conditions: Conditions, spec: Spec) -> None:
    """Refuse latency and randomization that do not fit this simulator."""
    affects_observations(conditions.latency, spec)
    is_perfect(actions.KEY, conditions.latency.action, spec.dt)
    actions.initial_action(spec.actions, conditions.latency.action.initial)
    for key in conditions.randomize:
        part, _, name = key.rpartition(".")
        if name in spec.withheld:
            raise UsageError(f"randomize.{name} is not offered: {spec.withheld[name]}.")
        if part and not spec.find_parts:
            raise UsageError(f"randomize.{key} names a part, and only a MujocoTask has those.")
        if name not in spec.parameters:
            order = f" A part comes first: randomize.{name}.{part}." * (part in spec.parameters)
            raise UsageError(
                f"randomize.{key} is not a physical parameter of this environment, "
                f"which has: {', '.join(spec.parameters) or 'none'}.{order}"
            )
        if spec.find_parts and (part or name in spec.amounts):
            spec.find_parts(key)


def build_env(
    simulator: Simulator,
    batch: Batch,
    variants: Sequence[Conditions],
    extra_errors: Mapping[str, Tensor] | None = None,
) -> Env:
    """A batch in which env i follows `variants[i % len(variants)]`.

    The variants may differ in their lags, noise and randomization.
    """
    spec = simulator.spec
    if spec.is_single and batch.size > 1:
        raise UsageError(
            f"This env has a single instance, and cannot run as {batch.size}. Set algo.num_envs=1."
        )
    latencies = [variant.latency for variant in variants]
    links = [latency.action for latency in latencies]
    factors, splits = _factors(variants, batch.size, spec), actions.splits_steps(links, spec)
    batch = dataclasses.replace(batch, factors=factors, has_late_actions=splits)
    with torch.device(batch.device):
        env = simulator.make(batch)
        if not all(is_perfect(actions.KEY, link, spec.dt) for link in links):
            env = actions.ActuatedEnv(env, links)
        if extra_errors or any(affects_observations(each, spec) for each in latencies):
            env = SensedEnv(env, latencies, extra_errors or {})
    return env


def episode_limit(cap: int | Auto, spec: Spec) -> int:
    """The most steps that an evaluation gives one episode."""
    return spec.max_steps or (cap if isinstance(cap, int) else LONGEST_EPISODE)


def _factors(variants: Sequence[Conditions], size: int, spec: Spec) -> dict[str, np.ndarray]:
    factors = {}
    for key in sorted({key for variant in variants for key in variant.randomize}):
        nominal = 0 if key.rpartition(".")[2] in spec.amounts else 1
        ranges = np.array([Span.parse(each.randomize.get(key, nominal))[:2] for each in variants])
        factors[key] = ranges[np.arange(size) % len(variants)].T
    return factors
