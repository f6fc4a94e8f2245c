"""The interface for batched torch tasks, the built-in ones and a user's own."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from rlrun.core.noise import Random

if TYPE_CHECKING:
    import gymnasium

__all__ = ["Random", "State", "Task"]

State = dict[str, Tensor]


class Task(ABC):
    """An environment as pure functions of a batch of states.

    rlrun keeps the states, resets finished episodes, applies the time limit, and compiles these
    methods together with the policy. So they must keep nothing on `self`, take all random numbers
    from `random`, and use `torch.where` in place of `if` and of boolean indexing.
    """

    observation_space: "gymnasium.Space[Any]"
    action_space: "gymnasium.Space[Any]"
    max_steps: int | None = None
    dt: float | None = None
    # Names of float attributes that `randomize` may replace with an [envs] tensor.
    physical_parameters: tuple[str, ...] = ()

    @abstractmethod
    def start(self, random: Random) -> State:
        """The first state of an episode for every env."""

    @abstractmethod
    def step(self, state: State, action: Any, random: Random) -> tuple[State, Tensor, Tensor]:
        """The next state, the reward, and whether the episode terminated."""

    @abstractmethod
    def observe(self, state: State) -> Any:
        """A batch of members of the observation space."""

    def observe_for_critic(self, state: State) -> Tensor | None:
        """Optionally, [envs, width] values that help PPO's critic but that no sensor gives."""
        return None

    def render(self, state: dict[str, Any]) -> np.ndarray | None:
        """Optionally, a [height, width, 3] uint8 picture of one env, given as Python numbers."""
        return None
