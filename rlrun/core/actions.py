"""Actions as the tensors that flow from a policy to an environment.

An action is one float32 row per env: first the Box values, in the environment's units, then the
index of each discrete choice, counted from 0.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlrun.core.spaces import Space

# A larger bound, such as 1e10 or float32's largest value, stands for "no limit".
_LARGEST_MEANINGFUL_BOUND = 1e8


class ActionLayout:
    """Where each leaf of an action space sits in an action's row, and the range of each value."""

    def __init__(self, space: Space) -> None:
        self.space = space
        boxes = [leaf for leaf in space.leaves if not leaf.is_choice]
        choices = [leaf for leaf in space.leaves if leaf.is_choice]
        self.columns = [leaf for leaf in boxes + choices for _ in range(leaf.size)]
        self.width = len(self.columns)
        self.box_width = sum(leaf.size for leaf in boxes)
        self.counts = space.counts
        if space.mask:
            options, counts = torch.arange(max(self.counts)), torch.tensor(self.counts)[:, None]
            self._exists = options < counts
            self._flag_columns = ((counts.cumsum(0) - counts + options) * self._exists).flatten()
        self._offsets = {leaf.path: torch.tensor(leaf.low).long() for leaf in choices}
        self._starts = [self.columns.index(leaf) if leaf.size else 0 for leaf in space.leaves]

        low = np.array([bound for leaf in boxes for bound in leaf.low])
        high = np.array([bound for leaf in boxes for bound in leaf.high])
        clip = np.array([leaf.clip or np.inf for leaf in self.columns[: self.box_width]])
        self.low, self.high = torch.tensor(_float32_within(*np.clip([low, high], -clip, clip)))
        bounded = np.maximum(np.abs(low), np.abs(high)) < _LARGEST_MEANINGFUL_BOUND
        # Without a range, the unit is 1, around the point nearest 0 that is a unit inside.
        inside = np.minimum(np.maximum(0, low + 1), high - 1)
        low, high = np.where(bounded, low, inside - 1), np.where(bounded, high, inside + 1)
        self.bounded = torch.tensor(bounded)
        self.centre = torch.tensor((high + low) / 2, dtype=torch.float32)
        self.half_range = torch.tensor((high - low) / 2, dtype=torch.float32)

    def scale(self, values: Tensor) -> Tensor:
        """Box values in the environment's units, from values for which [-1, 1] is the range."""
        return torch.minimum(
            torch.maximum(self.centre + self.half_range * values, self.low), self.high
        )

    def encode(self, parts: Sequence[Sequence[float]]) -> Tensor:
        """The [width] row for one action, given as the flat values of each leaf."""
        pairs = list(zip(self.space.leaves, parts, strict=True))
        boxes = [value for leaf, part in pairs if not leaf.is_choice for value in part]
        indices = [np.subtract(part, leaf.low) for leaf, part in pairs if leaf.is_choice]
        action = torch.tensor(np.concatenate([boxes, *indices]), dtype=torch.float32)
        action[: self.box_width].clamp_(self.low, self.high)
        return action

    def decode(self, action: Tensor) -> list[Tensor]:
        """What the environment takes, as one [envs, ...] tensor per leaf."""
        parts = []
        for leaf, start in zip(self.space.leaves, self._starts, strict=True):
            values = action.narrow(1, start, leaf.size)
            if leaf.kind == "integer":
                values = values.round().long()
            elif leaf.kind != "real":
                values = values.long() + self._offsets[leaf.path]
            parts.append(values.reshape(action.shape[0], *leaf.shape))
        return parts

    def allowed(self, mask: Tensor) -> Tensor:
        """The mask as [envs, choices, options], with shorter choices padded by false."""
        if len(set(self.counts)) == 1:
            return mask.reshape(-1, *self._exists.shape)
        flags = mask.index_select(1, self._flag_columns)
        return flags.reshape(-1, *self._exists.shape) & self._exists

    def has_no_choice(self, mask: Tensor) -> Tensor:
        """For each env, whether some choice has no option that is allowed."""
        return self.allowed(mask).float().amax(2).amin(1) == 0

    def made_legal(self, action: Tensor, mask: Tensor) -> Tensor:
        """The action, with the first allowed option in place of each that is masked."""
        allowed, indices = self.allowed(mask).float(), action[:, self.box_width :]
        is_allowed = allowed.gather(2, indices.long().unsqueeze(2)).squeeze(2) > 0
        indices = torch.where(is_allowed, indices, allowed.argmax(2).float())
        return torch.cat([action[:, : self.box_width], indices], dim=1)


def _float32_within(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The bounds in float32, rounded inward so that a clipped value is in a float64 space."""
    with np.errstate(over="ignore"):
        low32, high32 = low.astype(np.float32), high.astype(np.float32)
    low32 = np.where(low32 < low, np.nextafter(low32, np.float32(np.inf)), low32)
    high32 = np.where(high32 > high, np.nextafter(high32, np.float32(-np.inf)), high32)
    return np.stack([low32, high32])
