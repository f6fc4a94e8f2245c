"""The interface for batched torch tasks, the built-in ones and a user's own."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rlrun.core.noise import Random

if TYPE_CHECKING:
    import gymnasium

__all__ = ["Random", "State", "Task"]

State = dict[str, Tensor]
Reward = Tensor | dict[str, Tensor]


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

    # Goes from 0 to 1 over training, and is 1 in every evaluation.
    progress: Tensor = torch.ones((), device="cpu")

    @abstractmethod
    def start(self, random: Random) -> State:
        """The first state of an episode for every env."""

    @abstractmethod
    def step(self, state: State, action: Any, random: Random) -> tuple[State, Reward, Tensor]:
        """The next state, the reward or its named terms, and whether the episode terminated."""

    @abstractmethod
    def observe(self, state: State) -> Any:
        """A batch of members of the observation space."""

    def start_next(self, state: State, random: Random) -> State:
        """In training, the start that follows an episode which ended in `state`.

        Override it to carry something over, such as each env's level.
        """
        return self.start(random)

    def metrics(self, state: State) -> dict[str, Tensor]:
        """Optionally, [envs] values to log, for the state after a step. One may be `success`."""
        return {}

    def action_mask(self, state: State) -> Tensor | None:
        """Optionally, [envs, options] flags for the discrete actions that are allowed."""
        return None

    def observe_for_critic(self, state: State) -> Tensor | None:
        """Optionally, [envs, width] values that help PPO's critic but that no sensor gives."""
        return None

    def mirror_image(self, observation: Any, action: Any) -> tuple[Any, Any] | None:
        """Optionally, both batches as a mirror would show them, so that PPO learns evenly."""
        return None

    def render(self, state: dict[str, Any]) -> np.ndarray | None:
        """Optionally, a [height, width, 3] uint8 picture of one env, given as Python numbers."""
        return None
