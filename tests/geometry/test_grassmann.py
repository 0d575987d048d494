import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from geojax._core.backend import force_backend
from geojax.geometry import Grassmann
from geojax.learning import frechet_mean
from tests.geometry.geomstats_values import AgreesWithGeomstats
from tests.geometry.properties import ManifoldProperties, N


class TestGrassmann(ManifoldProperties, AgreesWithGeomstats):
    space = Grassmann((5, 2))
    entry = "grassmann"

    def points(self, n):
        return np.eye(5, 2) + 0.4 * np.random.default_rng(0).normal(size=(n, 5, 2))

    def isometry(self, X):
        return np.roll(X, 1, axis=1) @ [[2, 1], [0, -0.5]]

    def test_a_basis_of_too_few_dimensions_is_refused(self):
        X = self.sample()
        X[4, :, 1] = 3 * X[4, :, 0]
        with pytest.raises(ValueError, match=r"X\[4\].*linearly dependent"):
            self.space.pairwise_dist(X)

    def test_log_at_the_cut_locus_is_a_shortest_geodesic(self):
        p, q = np.eye(5)[:, :2], np.eye(5)[:, 2:4]
        v = self.space.log(p, q)
        assert_allclose(np.linalg.svd(v)[1], np.pi / 2)
        assert_allclose(q @ q.T @ v, v, atol=1e-15)

    def test_angles_near_both_ends_keep_their_digits(self):
        angles = np.array([0, 1e-9, 1e-4, 1, np.pi / 2 - 1e-9, np.pi / 2])
        X = np.tile(np.eye(5, 2), (N, 1, 1))
        X[:, 0, 0], X[:, 3, 0] = np.cos(angles), np.sin(angles)
        assert_allclose(self.space.pairwise_dist(X)[0], angles, rtol=1e-14)


@pytest.mark.parametrize("shape", [(4, 3), (9, 4)])
def test_distances_agree_with_scipy(shape):
    X = np.random.default_rng(0).normal(size=(15, *shape))
    expected = [np.linalg.norm(subspace_angles(X[0], x)) for x in X]
    assert_allclose(Grassmann(shape).pairwise_dist(X)[0], expected, atol=1e-12)


def test_orthogonal_lines_in_the_plane():
    assert Grassmann((2, 1)).dist([[1], [0]], [[0], [1]]) == pytest.approx(np.pi / 2, abs=1e-15)


@force_backend("jax")  # the default compiles these restarts too
def test_mean_of_widely_spread_axes_is_the_lowest():
    rng = np.random.default_rng(0)
    grid = rng.normal(size=(20_000, 3))
    grid /= np.linalg.norm(grid, axis=1, keepdims=True)
    for X in rng.normal(size=(20, 12, 3)):
        cosines = np.abs(grid @ X.T) / np.linalg.norm(X, axis=1)
        lowest = (np.arccos(cosines) ** 2).mean(1).min()
        assert frechet_mean(Grassmann((3, 1)), X[..., None]).variance <= lowest


@pytest.mark.parametrize("shape", [3, (2, 3), (3, 3), (3, 0)])
def test_bad_shape_is_refused(shape):
    with pytest.raises(ValueError, match="shape"):
        Grassmann(shape)


@force_backend("jax")  # the default compiles these restarts too
def test_the_lowest_of_many_minima_is_found_in_either_row_order():
    M = Grassmann((5, 2))
    X = M.random_point(0, 12)
    forwards, backwards = (frechet_mean(M, rows).variance for rows in (X, X[::-1]))
    assert forwards == pytest.approx(backwards, rel=1e-10)
