"""CartPole with its reward split into twelve terms, to time what reporting them costs."""

import torch
from torch import Tensor

from rlrun.envs.cartpole import CartPole
from rlrun.sim import Random, State


class ManyTerms(CartPole):  # type: ignore[misc]
    def step(
        self, state: State, action: Tensor, random: Random
    ) -> tuple[State, dict[str, Tensor], Tensor]:
        state, alive, terminated = super().step(state, action, random)
        shapes = {"square": torch.square, "abs": torch.abs, "relu": torch.relu}
        costs = [
            (f"{name}_{shape}", -1e-3 * function(value))
            for name, value in state.items()
            for shape, function in shapes.items()
        ]
        return state, {"alive": alive, **dict(costs[:11])}, terminated
