"""Learns the size of a run by building its algorithm and rehearsing one iteration on a CPU.

Each step runs once, under a meter, and its further calls are only counted. A simulator that is
not part of the steps has a stand-in, so no real env is ever touched.
"""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from rlrun.algos.base import Algorithm
from rlrun.config.parse import changed
from rlrun.core.noise import Noise
from rlrun.core.observations import Observations
from rlrun.core.user_code import at_users_line, blaming_user_code
from rlrun.engine import Cost, Step, configure_cpu, measure_step
from rlrun.errors import RlrunError
from rlrun.sim.contract import Batch, Env, Simulator, Spec, Transition
from rlrun.training.assembly import Plan, build_algorithm
from rlrun.training.resources import Resources

_ON_ONE_CORE = {"device": "cpu", "compile": False, "backend": "auto", "threads": 1}
_STEPS_PER_EPISODE = 200  # where there is no time limit


class RepeatedStep(NamedTuple):
    cost: Cost
    calls: float  # in the whole run


class Workload(NamedTuple):
    """One rank's job."""

    steps: list[RepeatedStep]
    envs: int
    env_steps: float
    is_pure_torch: bool


class TooLarge(RlrunError):
    """The algorithm was about to take more memory than there is."""


class MemoryBudget:
    def __init__(self, limit: float) -> None:
        self.needed, self._limit = 0.0, limit

    def reserve(self, amount: float) -> None:
        self.needed += amount
        if self.needed > self._limit:
            raise TooLarge


@contextlib.contextmanager
def trial_algorithm(plan: Plan, resources: Resources, budget: MemoryBudget) -> Iterator[Algorithm]:
    """A throwaway algorithm on one CPU core. Building it runs the algorithm's own checks."""
    simulator = plan.simulator._replace(make=functools.partial(_trial_env, plan.simulator))
    plan = dataclasses.replace(plan, config=changed(plan.config, _ON_ONE_CORE), simulator=simulator)
    with contextlib.ExitStack() as stack, torch.no_grad(), configure_cpu(1):
        with blaming_user_code("The run cannot be set up"):
            algorithm = build_algorithm(plan, resources, stack, budget.reserve)
        yield algorithm
    # Its parts refer to each other, so its tensors would stay until Python's next collection.
    for part in list(algorithm.modules()):
        vars(part).clear()


def rehearse(algorithm: Algorithm, total_steps: int) -> Workload:
    costs: dict[Step, Cost] = {}
    calls: Counter[Step] = Counter()

    def count(step: Step, times: int) -> None:
        if step not in costs:
            with blaming_user_code("A trial on dummy data failed"):
                costs[step] = measure_step(step)
        calls[step] += times

    for step in algorithm.all_steps:
        step.run = functools.partial(count, step)
    algorithm.restart_episodes(0)
    algorithm.catch_up(0, _STEPS_PER_EPISODE)
    try:
        algorithm.iterate(0)
    except RlrunError:
        raise
    except Exception as error:
        # A user's plain Python may need real data. If it has a fault, the run will meet it too.
        if not at_users_line(error):
            raise
        for step in algorithm.all_steps:
            with contextlib.suppress(RlrunError):  # it may need what the failed code was to make
                count(step, int(step not in costs))
            costs.setdefault(step, Cost())
    iterations = total_steps / algorithm.collector.most_steps
    steps = [RepeatedStep(cost, iterations * calls[step]) for step, cost in costs.items()]
    env, world_size = algorithm.env, algorithm.setup.ranks.size
    return Workload(steps, env.batch.size, total_steps / world_size, env.spec.is_pure_torch)


def _trial_env(simulator: Simulator, batch: Batch) -> Env:
    if simulator.spec.is_external:
        return _StandIn(simulator.spec, batch)
    return simulator.make(dataclasses.replace(batch, is_trial=True))


class _StandIn(Env):
    """Observes zeros, and never ends an episode."""

    def __init__(self, spec: Spec, batch: Batch) -> None:
        super().__init__()
        self.spec, self.batch = spec, batch
        self._obs = spec.blank(batch.size)

    def reset(self, noise: Noise) -> Observations:
        return self._obs

    def send(self, action: Tensor, noise: Noise) -> None:
        pass

    def receive(self, noise: Noise) -> Transition:
        never = torch.zeros(self.batch.size, dtype=torch.bool)
        return Transition(self._obs, never.float(), never, never, self._obs)
