"""What the training loop needs of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from rlrun.config.schema import Config
from rlrun.engine import Step
from rlrun.errors import RunError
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
    scalars: Callable[[], dict[str, float]]  # worked out only if the iteration is logged


class Workload(NamedTuple):
    """The size of one rank's job, from which the device, engine and threads are chosen."""

    envs: int
    env_calls: float  # steps of the batch of envs, in the whole run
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
    def iterate(self, iteration: int, steps_done: int) -> Iteration:
        """Collect and learn once. All randomness comes from the seed and `iteration`."""


def require_finite(values: dict[str, Tensor], iteration: int, steps_done: int) -> None:
    """Stop the run, before any of it is saved, unless all these values are finite."""
    # x - x is 0 for a finite x and NaN for any other, and is quicker to test than `isfinite`.
    finite = [float((value - value).sum()) == 0 for value in values.values()]
    if not all(finite):
        raise RunError(
            f"Training diverged: {list(values)[finite.index(False)]} became non-finite in "
            f"iteration {iteration + 1}, after {steps_done:,} steps. Lower optim.lr, or look at "
            "the scale of the rewards with `rlrun check`."
        )
