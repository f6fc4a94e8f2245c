"""What an algorithm and its parts are given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from rlrun.config.optim import OptimConfig, ScheduleConfig
from rlrun.core.noise import seeded_generator
from rlrun.core.ranks import Ranks
from rlrun.core.seeds import Stream
from rlrun.engine import Step
from rlrun.policy import Policy
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Env


class MakeEnv(Protocol):
    def __call__(self, size: int, autoreset: bool) -> Env: ...


class Clock:
    """Where the run stands. Steps read the tensors, which are float64."""

    def __init__(self, seed: int, rank: int, total_steps: int) -> None:
        self.seed, self._rank, self._number = seed, rank, 0
        self.iteration, self.steps_done, self.total_steps = (
            torch.tensor(value, dtype=torch.float64) for value in (0, 0, total_steps)
        )
        self.progress = torch.zeros(())  # the share of the steps that is done, as float32

    def set_steps(self, steps_done: Tensor) -> None:
        self.steps_done.copy_(steps_done)
        self.progress.copy_((self.steps_done / self.total_steps).clamp(max=1))

    def begin(self, iteration: int) -> None:
        self._number = iteration
        self.iteration.fill_(iteration)

    def stream(self, purpose: str = "train") -> Stream:
        """This rank's random stream for the present iteration."""
        return self.seed, purpose, self._rank, self._number

    def generator(self, purpose: str) -> torch.Generator:
        """A random generator for the present iteration, seeded alike on every rank."""
        return seeded_generator(self.iteration.device, self.seed, purpose, self._number)


@dataclass(frozen=True)
class Setup:
    settings: Any  # the algorithm's own, as its `Config`
    optim: OptimConfig
    schedule: ScheduleConfig
    policy: Policy  # with its initial weights
    clock: Clock
    ranks: Ranks
    make_env: MakeEnv
    # Takes the bytes that a part is about to need, and refuses the run if they do not fit.
    reserve: Callable[[float], None]
    lanes: int = 0  # how many threads split each minibatch; 0 leaves it whole
    has_single_env: bool = False  # then `make_env` takes no other size than 1


class TrainingCollector(Protocol):
    """What the training loop needs of a collector, such as `Rollouts` or `Population`."""

    env: Env
    watchdog: Watchdog
    steps: list[Step]
    most_steps: int  # that one iteration can make, over all ranks

    def restart_episodes(self) -> None:
        """Begin new episodes in all envs, if any are carried between iterations."""

    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        """Receive the run's progress. Called before the first iteration and after evaluations."""

    def conclude(self) -> Tensor:
        """Move the normalizers. Returns this rank's steps, and the number, total return and total
        length of the episodes that ended. It is traced.
        """
