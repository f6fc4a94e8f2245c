"""The quaternion helpers, against SciPy's rotations."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from rlrun.sim import rotations

VECTORS = arrays(np.float64, (5, 3), elements=st.floats(-4, 4))


def quaternions(rotation):
    return torch.tensor(rotation.as_quat(scalar_first=True))


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=1e-9)


@given(VECTORS, VECTORS)
def test_vectors_turn_between_the_frames(turns, vectors):
    rotation = Rotation.from_rotvec(turns)
    quat = quaternions(rotation)
    assert_close(rotations.to_world(quat, torch.tensor(vectors)), rotation.apply(vectors))
    assert_close(rotations.to_body(quat, torch.tensor(vectors)), rotation.inv().apply(vectors))
    assert_close(rotations.to_world(quat, torch.tensor(vectors[0])), rotation.apply(vectors[0]))
    assert_close(rotations.gravity_direction(quat), rotation.inv().apply([0, 0, -1]))


@given(VECTORS, VECTORS)
def test_rotations_compose(first, second):
    product = rotations.multiply(
        *(rotations.from_rotation_vector(torch.tensor(each)) for each in (first, second))
    )
    expected = Rotation.from_rotvec(first) * Rotation.from_rotvec(second)
    assert_close(Rotation.from_quat(product, scalar_first=True).as_matrix(), expected.as_matrix())
    assert_close(product.norm(dim=1), 1)


@given(st.floats(-3.1, 3.1), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_the_heading_is_that_of_the_x_axis(yaw, pitch, roll):
    assert_close(rotations.yaw(quaternions(Rotation.from_euler("ZYX", [yaw, pitch, roll]))), yaw)
