"""Builds a run's algorithm and environments, and brings them to where a checkpoint left them."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from rlrun.algos.base import Algorithm
from rlrun.algos.setup import Clock, Setup
from rlrun.config.algo import CustomAlgoConfig
from rlrun.config.parse import algorithm_settings
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.core.generators import ALL_GENERATORS, seed_generators
from rlrun.core.imports import import_object
from rlrun.core.noise import seeded_generator
from rlrun.core.seeds import derive_seed
from rlrun.errors import UsageError
from rlrun.latency.history import longest_lag
from rlrun.policy import Policy
from rlrun.rollout.conditions import build_env
from rlrun.runs.checkpoints import Checkpoint
from rlrun.sim.contract import Batch, Env, Simulator
from rlrun.training.progress import Progress
from rlrun.training.resources import Resources
from rlrun.training.transfer import take_over


@dataclass(frozen=True)
class Plan:
    config: Config  # with no `auto` left that affects the result
    simulator: Simulator
    source: Checkpoint | None = None  # that `init_from` names
    # How the threads are used if the native backend runs: as lanes, and within other operators.
    has_lanes: bool = False
    threads_beside_lanes: int = 1

    @property
    def lanes(self) -> int:
        is_native = self.config.backend == "native"
        return settled(self.config.threads) if self.has_lanes and is_native else 0

    @property
    def operator_threads(self) -> int:
        threads = settled(self.config.threads)
        return min(threads, self.threads_beside_lanes) if self.lanes else threads


def build_algorithm(
    plan: Plan,
    resources: Resources,
    stack: contextlib.ExitStack,
    reserve: Callable[[float], None] = lambda _: None,
) -> Algorithm:
    """The algorithm at step 0. Its environments close with `stack`."""
    config, spec, device = plan.config, plan.simulator.spec, resources.device(plan.config.device)
    settings, kind = algorithm_settings(config), _algorithm_class(config)

    def make_env(size: int, autoreset: bool) -> Env:
        # A delay line is copied twice in a step.
        delayed = (
            3
            * longest_lag(config.latency, spec)
            * (policy.obs_layout.nbytes + 4 * policy.head.size)
        )
        reserve(size * delayed)
        batch = Batch(size, device, autoreset, cores=resources.cores, progress=clock.progress)
        env = build_env(plan.simulator, batch, [config.conditions])
        return stack.enter_context(contextlib.closing(env))

    with torch.device(device):
        policy = Policy(config.policy, spec.observations, spec.actions)
        if plan.source:
            policy.load_network(plan.source["policy"])
        else:
            generator = seeded_generator("cpu", config.seed, "policy")
            policy.initialize(generator, kind.output_gain(config.optim))
        ranks = resources.ranks
        clock = Clock(config.seed, ranks.rank, config.steps)
        parts = (config.optim, config.schedule, policy, clock, ranks, make_env, reserve, plan.lanes)
        # For what a user's algorithm draws as it is made, such as the weights of its own modules.
        seed_generators(ALL_GENERATORS | {"cuda"}, derive_seed(config.seed, "algorithm"))
        algorithm = kind(Setup(settings, *parts, has_single_env=spec.is_single))
        algorithm.finish_setup()
        policy.deliver_sampling(config.eval.sample is True)
        if plan.source:
            take_over(algorithm, config, plan.source)
        return algorithm


def restore(
    algorithm: Algorithm, checkpoint: Checkpoint | None, rank: int, note: Callable[[str], None]
) -> Progress:
    """Put the algorithm where the checkpoint left it or, without one, at its first episodes."""
    if checkpoint is None:
        algorithm.restart_episodes(0)
        return Progress()
    progress, state = Progress(**checkpoint["progress"]), checkpoint["ranks"][rank]
    algorithm.clock.set_steps(torch.tensor(progress.steps))
    if checkpoint["format_version"] == 1:
        state = _with_keys_renamed(state, algorithm.keys_of_format_1)
    try:
        algorithm.load_state_dict(state)
    except RuntimeError as error:
        raise UsageError(
            "The checkpoint no longer fits: the code of its env, network or algorithm has changed. "
            f"`rlrun train init_from=RUN` starts a new run from its policy. {error}"
        ) from error
    if reason := algorithm.env.lost_state():
        note(f"The episodes in progress start again, since {reason}. The rest is not bit for bit.")
        algorithm.restart_episodes(progress.iterations)
    elif names := algorithm.env.unrestored():
        note(
            f"The env lost {', '.join(names)}, which no state_dict() holds. If its episodes depend "
            "on that, the rest is not bit for bit."
        )
    if reason := algorithm.env.why_inexact():
        note(f"The episodes go on where they were, but not bit for bit, since {reason}.")
    if names := algorithm.unrestored():
        note(f"The algorithm lost {', '.join(names)}, so the rest is not bit for bit.")
    return progress


def _algorithm_class(config: Config) -> type[Algorithm]:
    algo = config.algo
    name = algo.target if isinstance(algo, CustomAlgoConfig) else algo.algorithm
    kind = import_object("algo.target", name)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise UsageError(f"algo.target={name} must be a subclass of rlrun.algos.Algorithm.")
    if kind.__abstractmethods__:
        raise UsageError(
            f"algo.target={name} must define {', '.join(sorted(kind.__abstractmethods__))}."
        )
    return kind


def _with_keys_renamed(
    state: Mapping[str, Any], renames: Mapping[str, str | None]
) -> dict[str, Any]:
    renamed = {}
    for key, value in state.items():
        old = next((old for old in renames if key.startswith(old)), "")
        if (new := renames.get(old, "")) is not None:
            renamed[new + key.removeprefix(old)] = value
    return renamed
