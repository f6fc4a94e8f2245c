"""Observations as the tensors that flow from an environment to a policy.

`Observations` is a dict with a row per env. `vector` holds all but the images, as float32 with
categories one-hot. `image0`, `image1` and so on hold the images as [envs, channels, height, width],
in uint8 if they came that way. `critic`, if present, is a vector that only PPO's critic may see.
`mask`, if present, has a flag for each discrete action that is allowed now.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlrun.core.spaces import Leaf, Space, image_axes
from rlrun.core.tensors import Tensors, join_columns

Observations = Tensors

VECTOR = "vector"
CRITIC = "critic"
MASK = "mask"


class ObservationLayout:
    """Where each leaf of an observation space goes in `Observations`."""

    def __init__(self, space: Space) -> None:
        self.space = space
        images = [leaf for leaf in space.leaves if leaf.kind == "image"]
        self.images = {f"image{index}": leaf for index, leaf in enumerate(images)}
        self.columns: list[Leaf] = []  # the leaf that each column of the vector comes from
        self._categories: dict[tuple[str | int, ...], tuple[Tensor, Tensor]] = {}
        for leaf in space.leaves:
            if leaf.kind == "categorical":
                self._categories[leaf.path] = _one_hot_columns(leaf)
                self.columns += [leaf] * sum(leaf.counts)
            elif leaf.kind != "image":
                self.columns += [leaf] * leaf.size
        self.width = len(self.columns)
        self.image_bytes = sum(leaf.size * np.dtype(leaf.wire_dtype).itemsize for leaf in images)
        self.nbytes = 4 * self.width + self.image_bytes  # for one env

    def image_shape(self, key: str) -> tuple[int, int, int]:
        leaf = self.images[key]
        height, width = (leaf.shape[axis] for axis in image_axes(leaf.shape))
        return leaf.size // (height * width), height, width

    def columns_of(self, *kinds: str) -> list[bool]:
        return [leaf.kind in kinds for leaf in self.columns]

    def columns_at(self, leaf: Leaf) -> slice:
        start = self.columns.index(leaf) if leaf.size else 0
        return slice(start, start + (sum(leaf.counts) if leaf.kind == "categorical" else leaf.size))

    def describe_column(self, column: int) -> str:
        leaf = self.columns[column]
        name = f"observation '{leaf.name}'" if leaf.path else "observation"
        return f"{name}[{column - self.columns.index(leaf)}]"

    def blank(self, envs: int) -> Observations:
        """Observations of zeros, to size buffers by."""
        obs = {VECTOR: torch.zeros(envs, self.width)} if self.width else {}
        for key, leaf in self.images.items():
            dtype = getattr(torch, leaf.wire_dtype)
            obs[key] = torch.zeros(envs, *self.image_shape(key), dtype=dtype)
        return obs

    def encode(self, parts: Sequence[Tensor]) -> Observations:
        """Encodes a batch that is given as one [envs, ...] tensor per leaf."""
        vector, images = [], []
        for leaf, part in zip(self.space.leaves, parts, strict=True):
            if leaf.kind == "image":
                height, width = image_axes(leaf.shape)
                planes = part.movedim((height + 1, width + 1), (-2, -1))
                images.append(planes.reshape(part.shape[0], -1, *planes.shape[-2:]))
                continue
            values = part.reshape(part.shape[0], leaf.size)
            if leaf.kind == "categorical":
                elements, categories = self._categories[leaf.path]
                values = values.index_select(1, elements) == categories
            vector.append(values.float())
        obs = dict(zip(self.images, images, strict=True))
        if self.width:
            obs[VECTOR] = join_columns(vector)
        return obs

    def decode(self, obs: Observations) -> list[Tensor]:
        """The inverse of `encode`."""
        images, parts = iter(self.images), []
        for leaf in self.space.leaves:
            if leaf.kind == "image":
                planes, axes = obs[next(images)], image_axes(leaf.shape)
                others = [side for axis, side in enumerate(leaf.shape) if axis not in axes]
                planes = planes.reshape(-1, *others, *planes.shape[-2:])
                parts.append(planes.movedim((-2, -1), (axes[0] + 1, axes[1] + 1)).contiguous())
                continue
            values = obs[VECTOR][:, self.columns_at(leaf)]
            if leaf.kind == "categorical":
                indices = torch.stack(
                    [group.argmax(1) for group in values.split(leaf.counts, 1)], 1
                )
                values = indices + indices.new_tensor(leaf.low)
            parts.append(
                values.reshape(len(values), *leaf.shape).to(getattr(torch, leaf.wire_dtype))
            )
        return parts


def blank_observations(
    observations: Space, actions: Space, envs: int, critic_width: int = 0
) -> Observations:
    """Zeros, with a mask that allows everything if the actions have one."""
    obs = ObservationLayout(observations).blank(envs)
    if critic_width:
        obs[CRITIC] = torch.zeros(envs, critic_width)
    if actions.mask:
        obs[MASK] = torch.ones(envs, actions.mask_width, dtype=torch.bool)
    return obs


def _one_hot_columns(leaf: Leaf) -> tuple[Tensor, Tensor]:
    """For each one-hot column, the element that it tests and the value that it stands for."""
    elements = [[element] * count for element, count in enumerate(leaf.counts)]
    values = [range(int(low), int(high) + 1) for low, high in zip(leaf.low, leaf.high, strict=True)]
    return (
        torch.tensor(list(itertools.chain(*elements)), dtype=torch.long),
        torch.tensor(list(itertools.chain(*values)), dtype=torch.long),
    )
