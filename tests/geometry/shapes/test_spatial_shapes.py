import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from geojax.geometry import KendallShape
from geojax.geometry._shapes import spatial
from geojax.geometry._shapes.preshapes import to_preshape
from geojax.learning import frechet_mean
from tests.geometry.geomstats_values import AgreesWithGeomstats
from tests.geometry.properties import ManifoldProperties, N

M = KendallShape((5, 3))


def to_preshapes(X):
    X = X - X.mean(-2, keepdims=True)
    return X / np.linalg.norm(X, axis=(-2, -1), keepdims=True)


def compute_angles(X, Y):
    """Return all shape distances from the chord that is left after Kabsch's rotation."""
    X, Y = to_preshapes(X)[:, None], to_preshapes(Y)
    U, _, Vt = np.linalg.svd(Y.mT @ X)
    U[..., 2] *= np.linalg.det(U @ Vt)[..., None]
    return 2 * np.arcsin(np.linalg.norm(Y @ U @ Vt - X, axis=(-2, -1)) / 2)


class TestSpatialShapes(ManifoldProperties, AgreesWithGeomstats):
    space = M
    entry = "shapes"

    def points(self, n):
        rng = np.random.default_rng(0)
        X = 2 * np.eye(5, 3) + 0.4 * rng.normal(size=(n, 5, 3))
        return X @ Rotation.random(n, rng=0).as_matrix()

    def isometry(self, X):
        return 3 * X @ Rotation.random(len(X), rng=1).as_matrix() + [1, -2, 5]


@pytest.mark.parametrize("axes", [(1, 1, 1), (1, 1, 0), (1, 1e-3, 1e-3), (1, 0, 0)])
@pytest.mark.parametrize("spread", [1e-9, 1e-3, 0.1, 10])
def test_distances_of_solid_flat_thin_and_collinear_shapes(axes, spread):
    rng = np.random.default_rng(0)
    for seed in range(10):
        X = (rng.normal(size=(5, 3)) + spread * rng.normal(size=(N, 5, 3))) * axes
        X[-1, :, 0] *= -1
        X = X @ Rotation.random(N, rng=seed).as_matrix()
        expected = compute_angles(X, X) * (1 - np.eye(N))
        assert_allclose(M.pairwise_dist(X), expected, rtol=1e-12, atol=5e-15)


def test_mirror_image_with_no_best_rotation():
    p = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1], [0, 0, 0]], float)
    assert_allclose(M.pairwise_dist(np.stack([p, -p] * (N // 2)))[0, 1], np.arccos(1 / 3))
    assert_allclose(np.linalg.norm(M.log(p, -p)), np.arccos(1 / 3))


def test_mean_of_thin_shapes_is_the_lowest():
    rng = np.random.default_rng(0)
    for _ in range(3):
        X = np.arange(5)[:, None] * [1, 0, 0] + 0.3 * rng.normal(size=(N, 5, 3))
        turned = X @ Rotation.from_rotvec(
            rng.uniform(0, 7, (200 * N, 1)) * [1, 0, 0]
        ).as_matrix().reshape(200, N, 3, 3)
        guesses = to_preshapes(turned).mean(1)
        for _ in range(15):  # generalised Procrustes analysis from each guess
            U, _, Vt = np.linalg.svd(to_preshapes(X).mT @ guesses[:, None])
            U[..., 2] *= np.linalg.det(U @ Vt)[..., None]
            guesses = (to_preshapes(X) @ U @ Vt).mean(1)
        lowest = (compute_angles(guesses, X) ** 2).mean(1).min()
        assert frechet_mean(M, X, weights=np.ones(N)).variance <= lowest * (1 + 1e-12)


def test_the_dual_certificate_holds_only_at_the_lowest_minimum():
    rng, weights, certified_count = np.random.default_rng(0), np.full(N, 1 / N), 0
    for width in np.geomspace(0.05, 3, 8):
        X = rng.normal(size=(5, 3)) * [3, width, width] + 0.3 * rng.normal(size=(N, 5, 3))
        minima = [M.find_mean(X, weights, start) for start in to_preshape(X)]
        lowest = min(minimum.cost for minimum in minima)
        for minimum in minima:
            if spatial.has_dual_certificate(minimum.point, to_preshape(X), weights):
                certified_count += 1
                assert minimum.cost == pytest.approx(lowest, rel=1e-10)
    assert 0 < certified_count < 8 * N
