"""ARS as an ask-and-tell maximizer of any function of a vector."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rlrun.optim.rules import Number, descend


def default_directions(dims: int) -> int:
    return 4 + 3 * math.floor(math.log(dims))


class Ars:
    """`ask` for candidates around `params`, then `tell` their scores to move it uphill.

    `lr` is the paper's step size, and `decay` multiplies `params` by 1 - lr * decay at each step.
    With `sampling="graycode"`, each component of a direction is exp(-precision * U(0, 1)) with a
    random sign. With `momentum`, a component of the step is multiplied by e where its sign agrees
    with the running sum of steps, and divided by e where it does not.
    """

    def __init__(
        self,
        dims: int,
        directions: int | None = None,
        top: int | None = None,
        lr: float | None = None,
        sigma: float = 1.0,
        antithetic: bool = True,
        momentum: float = 0.0,
        decay: float = 0.0,
        sampling: str = "gaussian",
        precision: float = 4.0,
        generator: torch.Generator | None = None,
    ) -> None:
        if dims < 1:
            raise ValueError(f"dims must be >= 1, got {dims}")
        self.dims = dims
        self.directions = default_directions(dims) if directions is None else directions
        self.top = self.directions if top is None else top
        if not 1 <= self.top <= self.directions:
            raise ValueError(f"top ({self.top}) must be from 1 to directions ({self.directions})")
        if not sigma > 0:
            raise ValueError(f"sigma must be > 0, got {sigma}")
        if sampling not in ("gaussian", "graycode"):
            raise ValueError(f"sampling must be 'gaussian' or 'graycode', got {sampling!r}")
        self.lr = sigma * 0.6 * (3 + math.log(dims)) / dims**1.5 if lr is None else lr
        self.sigma, self.antithetic, self.momentum, self.decay = sigma, antithetic, momentum, decay
        self.sampling, self.precision, self.generator = sampling, precision, generator
        self.evals = 0
        self.accumulator = torch.zeros(dims)
        self._params = torch.zeros(dims)
        self._asked: Tensor | None = None

    @property
    def params(self) -> Tensor:
        """The centre of the search."""
        return self._params

    @params.setter
    def params(self, value: Any) -> None:
        params = torch.as_tensor(value).detach()
        if params.shape != (self.dims,):
            raise ValueError(f"params must have the shape [{self.dims}], got {list(params.shape)}")
        self._params = params.clone() if params.is_floating_point() else params.float()

    def ask(self) -> Tensor:
        """The candidates as rows. If antithetic, rows 2i and 2i + 1 are direction i's + and -."""
        self._asked = self.draw_directions().to(self._params)
        return self.candidates(self._params, self.sigma * self._asked)

    def tell(
        self, scores: Tensor | Sequence[float], unperturbed_score: float | None = None
    ) -> Tensor:
        """Move `params` by `lr` times the step, and return the step.

        Given the score of `params` itself, antithetic directions get Lipschitz weights.
        """
        if self._asked is None:
            raise RuntimeError("tell() needs the candidates of a new ask()")
        values = torch.as_tensor(scores, dtype=torch.float64, device=self._asked.device)
        count = self.directions * (2 if self.antithetic else 1)
        if values.shape != (count,):
            raise ValueError(f"expected {count} scores, got the shape {list(values.shape)}")
        if not (values.isfinite().all() and math.isfinite(unperturbed_score or 0)):
            raise ValueError("scores must be finite")
        centre = unperturbed_score if self.antithetic else None
        step = self.estimate(self._asked, values, centre)
        if self.momentum > 0:
            step, self.accumulator = with_momentum(step, self.accumulator.to(step), self.momentum)
        self._params = descend(self._params, -step, self.lr, self.decay)
        self._asked = None
        self.evals += count + (centre is not None)
        return step

    # The next three keep nothing, so that the trainer can use them within its steps.

    def draw_directions(self) -> Tensor:
        shape, generator = (self.directions, self.dims), self.generator
        device = generator.device if generator else self._params.device
        if self.sampling == "gaussian":
            return torch.randn(shape, generator=generator, device=device)
        size, side = torch.rand(2, *shape, generator=generator, device=device)
        return (-self.precision * size).exp() * torch.where(side < 0.5, -1.0, 1.0)

    def candidates(self, centre: Tensor, offsets: Tensor) -> Tensor:
        if self.antithetic:
            offsets = torch.stack([offsets, -offsets], dim=1).flatten(0, 1)
        return centre + offsets

    def estimate(self, directions: Tensor, scores: Tensor, unperturbed: Number | None) -> Tensor:
        """The step uphill, from the scores of the candidates that these directions gave."""
        by_direction = scores.view(self.directions, -1)
        kept = by_direction.amax(1).argsort(descending=True, stable=True)[: self.top]
        if not self.antithetic:
            weights = _over_spread(scores[kept] - scores.mean(), scores)
        elif unperturbed is None:
            plus, minus = by_direction[kept].unbind(1)
            weights = _over_spread(plus - minus, by_direction[kept])
        else:
            weights = _lipschitz_weights(by_direction[kept] - unperturbed, directions[kept])
        return weights.to(directions) @ directions[kept] / self.top


def with_momentum(step: Tensor, accumulator: Tensor, momentum: Number) -> tuple[Tensor, Tensor]:
    """The step, grown where it agrees with the running sum of steps, and that new sum."""
    accumulator = momentum * accumulator + step
    return step * (step.sign() * accumulator.sign()).exp(), accumulator


def _over_spread(differences: Tensor, scores: Tensor) -> Tensor:
    # Rounding can give equal scores a tiny spread, and a mean that differs from them.
    return torch.where(scores.amax() > scores.amin(), differences / scores.std(correction=0), 0.0)


def _lipschitz_weights(changes: Tensor, directions: Tensor) -> Tensor:
    """Divides each direction's gain by the steepest slope of a parabola through its scores."""
    plus, minus = changes.unbind(1)
    slope = torch.maximum((3 * plus + minus).abs(), (plus + 3 * minus).abs())
    size = directions.std(1, correction=0) if directions.shape[1] > 1 else directions[:, 0].abs()
    return torch.where(plus == minus, 0.0, 2 * size * (plus - minus) / slope)
