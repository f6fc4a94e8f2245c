"""Rotations for batches. A quaternion is MuJoCo's: w, x, y, z, from the body to the world."""

import torch
from torch import Tensor


def to_world(quat: Tensor, vector: Tensor) -> Tensor:
    """A vector in the body's frame, as the world sees it."""
    twice = 2 * _cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twice + _cross(quat[..., 1:], twice)


def to_body(quat: Tensor, vector: Tensor) -> Tensor:
    """A vector in the world's frame, as the body sees it."""
    return to_world(inverse(quat), vector)


def gravity_direction(quat: Tensor) -> Tensor:
    """Down, as the body sees it: (0, 0, -1) while it is level."""
    w, x, y, z = quat.unbind(-1)
    return torch.stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1], -1)


def yaw(quat: Tensor) -> Tensor:
    """The heading of the body's x axis, in radians from the world's."""
    w, x, y, z = quat.unbind(-1)
    return torch.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def inverse(quat: Tensor) -> Tensor:
    return torch.cat([quat[..., :1], -quat[..., 1:]], -1)


def multiply(first: Tensor, second: Tensor) -> Tensor:
    """The rotation `second` within the frame of `first`."""
    (w1, v1), (w2, v2) = first.split([1, 3], -1), second.split([1, 3], -1)
    w = w1 * w2 - (v1 * v2).sum(-1, keepdim=True)
    return torch.cat([w, w1 * v2 + w2 * v1 + _cross(v1, v2)], -1)


def from_rotation_vector(vector: Tensor) -> Tensor:
    """The rotation about this vector, by its length in radians."""
    angle = (vector.square().sum(-1, keepdim=True) + 1e-30).sqrt()
    return torch.cat([(angle / 2).cos(), vector * (angle / 2).sin() / angle], -1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(a, b))
