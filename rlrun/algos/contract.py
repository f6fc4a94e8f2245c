"""What the training loop needs of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from torch import nn

from rlrun.config.schema import Config
from rlrun.engine import Step
from rlrun.policy import Policy
from rlrun.sim.contract import Env
from rlrun.team import Team


class MakeEnv(Protocol):
    def __call__(self, size: int, autoreset: bool) -> Env: ...


@dataclass(frozen=True)
class Setup:
    config: Config
    policy: Policy  # with its initial weights
    make_env: MakeEnv
    team: Team


class Iteration(NamedTuple):
    """What one iteration did, over all ranks."""

    steps: int
    episodes: int  # that ended in it
    return_sum: float
    length_sum: float
    scalars: dict[str, float]
    non_finite: str | None = None  # what training has ruined, if it diverged


class Workload(NamedTuple):
    """The size of one rank's job, from which the device, engine and threads are chosen."""

    envs: int
    env_calls: float  # steps of the batch of envs, in the whole run
    updates: float  # of the weights, in the whole run
    operators: float  # that the whole run calls eagerly, without those of the env
    compile_seconds: float  # on two cores
    rows_per_call: int  # through the network, in its largest step
    network_rows: float  # through the network, in the whole run, a backward pass counting twice
    bytes: float


class Algorithm(nn.Module, ABC):
    """Made inside `torch.device(...)`. Its `state_dict()` holds all that an exact resume needs."""

    policy: Policy  # up to date between iterations
    env: Env
    engine_steps: list[Step]
    most_steps: int  # that one iteration can make, over all ranks
    size_keys: ClassVar[str]  # the settings to lower if it does not fit in memory

    @staticmethod
    @abstractmethod
    def workload(config: Config, policy: Policy, ranks: int) -> Workload: ...

    @staticmethod
    @abstractmethod
    def useful_threads(config: Config, policy: Policy, workload: Workload) -> int:
        """The most threads that it gains from on a CPU, once `config.compile` is settled."""

    @abstractmethod
    def operator_threads(self) -> int:
        """How many of the run's threads are to share each operator of a step with one lane."""

    @staticmethod
    @abstractmethod
    def output_gain(config: Config) -> float:
        """The size at which a new policy's output layer starts."""

    @abstractmethod
    def restart_episodes(self, iteration: int) -> None:
        """Begin new episodes in all envs, if the algorithm carries any between iterations."""

    @abstractmethod
    def catch_up(self, steps_done: int, episode_cap: int) -> None:
        """Learn where the run stands: before its first iteration, and after each evaluation."""

    @abstractmethod
    def iterate(self, iteration: int) -> Callable[[], Iteration]:
        """Collect and learn once. All randomness comes from the seed and `iteration`.

        On a GPU this only queues the work. Calling the result waits for it, and may come later
        than the next iteration.
        """
