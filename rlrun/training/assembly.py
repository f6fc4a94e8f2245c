"""Builds a run's algorithm and environments from its plan."""

import contextlib
from collections.abc import Callable

import torch

from rlrun.algos.contract import Algorithm, Setup
from rlrun.algos.registry import ALGORITHMS
from rlrun.errors import UsageError
from rlrun.noise import seeded_generator
from rlrun.policy import Policy
from rlrun.runs.checkpoints import Checkpoint
from rlrun.sim.contract import Batch, Env
from rlrun.training.plan import Plan, Resources
from rlrun.training.progress import Progress
from rlrun.world import make_world


def build_algorithm(plan: Plan, resources: Resources, stack: contextlib.ExitStack) -> Algorithm:
    """The algorithm at step 0. Its environments close with `stack`."""
    config, spec, device = plan.config, plan.simulator.spec, resources.device(plan.config.device)

    def make_env(size: int, autoreset: bool) -> Env:
        batch = Batch(size, device, autoreset, cores=resources.cores)
        return stack.enter_context(contextlib.closing(make_world(plan.simulator, batch, [config])))

    trainer = ALGORITHMS[config.algo.name]
    with torch.device(device):
        policy = Policy(config.policy, spec.observations, spec.actions)
        if plan.initial_policy:
            policy.load_stored(plan.initial_policy)
        else:
            generator = seeded_generator("cpu", config.seed, "policy")
            policy.initialize(generator, trainer.output_gain(config))
        return trainer(Setup(config, policy, make_env, resources.team))


def restore(
    algorithm: Algorithm, checkpoint: Checkpoint | None, rank: int, note: Callable[[str], None]
) -> Progress:
    """Put the algorithm where the checkpoint left it or, without one, at its first episodes."""
    if checkpoint is None:
        algorithm.restart_episodes(0)
        return Progress()
    progress = Progress(**checkpoint["progress"])
    try:
        algorithm.load_state_dict(checkpoint["ranks"][rank])
    except RuntimeError as error:
        raise UsageError(
            "The checkpoint no longer fits: the environment's code has changed, or rlrun's. "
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
    return progress
