import numpy as np
import pytest
from scipy.spatial.distance import cdist

from core.numerics import rbf


def exact(x, points, gamma):
    return np.exp(-gamma * cdist(x.astype(float), points.astype(float), "sqeuclidean"))


@pytest.mark.parametrize(("offset", "subtract"), [(0, False), (1000, True)])
@pytest.mark.parametrize(
    ("rows", "count", "width", "outputs"),
    [
        (1, 1, 1, 1),
        (3, 15, 2, 1),
        (4, 16, 7, 3),
        (5, 17, 33, 2),
        (6, 32, 4, 1),
        (7, 33, 4, 2),
        (7, 2100, 65, 2),  # The second group of points begins in the middle of a wide tile.
        (0, 5, 3, 1),
        (9, 2100, 3, 5),
        (70, 300, 301, 1),
    ],
)
def test_against_float64(rows, count, width, outputs, offset, subtract):
    rng = np.random.default_rng(rows)
    x, points = ((rng.normal(size=(n, width)) + offset).astype(np.float32) for n in (rows, count))
    coefficients, gamma = rng.normal(size=(count, outputs)), 0.5 / width
    packed, expected = rbf.pack(points, gamma), exact(x, points, gamma)

    assert packed.subtract == subtract
    np.testing.assert_allclose(rbf.kernel_matrix(x, packed)[:, :count], expected, atol=2e-6)
    np.testing.assert_allclose(rbf.kernel_sums(x, packed, coefficients), expected @ coefficients, atol=5e-5)


@pytest.mark.parametrize("gamma", [1e-30, 1e-3, 1, 8, 1e3, 1e12])
def test_any_width_and_any_distance(gamma):
    points = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    x = np.concatenate([points, points + np.float32(0.01), np.full((1, 3), 1e15, np.float32)])
    found = rbf.kernel_matrix(x, rbf.pack(points, gamma))[:, :50]
    np.testing.assert_allclose(found, exact(x, points, gamma), atol=5e-5)


@pytest.mark.parametrize("gamma", [0.1, 50])
def test_a_row_alone_equals_the_row_in_a_batch(gamma):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 5)).astype(np.float32)
    x, packed, coefficients = (
        points[:1003] + np.float32(0.05),
        rbf.pack(points, gamma),
        rng.normal(size=(1500, 2)),
    )
    batch = rbf.kernel_sums(x, packed, coefficients)
    for row in (0, 1, 2, 3, 501, 502, 1002):
        assert rbf.kernel_sums(x[row : row + 1], packed, coefficients)[0].tolist() == batch[row].tolist()


def test_no_points_sum_to_zero():
    packed = rbf.pack(np.empty((0, 2), np.float32), 1.0)
    assert rbf.kernel_sums(np.ones((2, 2), np.float32), packed, np.empty((0, 1))).tolist() == [[0], [0]]
