import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.mean import mean_wasserstein

from geojax.geometry import SPDBuresWasserstein
from geojax.learning import frechet_mean
from tests.geometry.geomstats_values import AgreesWithGeomstats
from tests.geometry.properties import ManifoldProperties, N

M = SPDBuresWasserstein(3)


def draw_covariances(n, d):
    A = np.random.default_rng(0).normal(size=(n, d, 3 * d))
    return A @ A.mT / d


def with_spectrum(values, seed):
    Q = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    return Q * values @ Q.T


class TestBuresWasserstein(ManifoldProperties, AgreesWithGeomstats):
    space = M
    entry = "bures_wasserstein"

    def points(self, n):
        return draw_covariances(n, 3)

    def isometry(self, X):
        return X[:, ::-1, ::-1]


@pytest.mark.parametrize("d", [1, 2, 6])
def test_distances_agree_with_pyriemann(d):
    X = draw_covariances(N, d)
    X[1] = X[0] * (1 + 1e-9) ** 2
    D = SPDBuresWasserstein(d).pairwise_dist(X)
    assert_allclose(D[2:], pairwise_distance(X, metric="wasserstein")[2:], rtol=1e-9)
    assert_allclose(D[0, 1], 1e-9 * np.trace(X[0]) ** 0.5, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_mean_agrees_with_pyriemann_in_any_units(unit):
    X, weights = draw_covariances(N, 3), np.arange(1.0, N + 1)
    expected = mean_wasserstein(X, tol=1e-13, sample_weight=weights)
    assert_allclose(frechet_mean(M, unit * X, weights=weights).point / unit, expected, atol=1e-11)


def test_ill_conditioned_distances_agree_with_high_precision():
    X = np.stack([with_spectrum([1, 1e-3, 1e-6], seed) for seed in range(N)])
    with mpmath.workdps(50):
        L = [mpmath.cholesky(mpmath.matrix((x + x.T) / 2)) for x in X]
        nuclear = [sum(mpmath.svd_r(L[0].T * K, compute_uv=False)) for K in L[1:]]
    expected = np.sqrt(2 * np.trace(X[0]) - 2 * np.array(nuclear, float))
    assert_allclose(M.pairwise_dist(X)[0, 1:], expected, rtol=1e-12)


def test_transport_between_nearly_singular_matrices_keeps_lengths():
    p, q = with_spectrum([1, 1e-6, 1e-7], 0), with_spectrum([2, 1e-5, 1e-6], 1)

    def length(p, v):
        values, U = np.linalg.eigh(p)
        return np.sum((U.T @ v @ U) ** 2 / (values[:, None] + values))

    v = with_spectrum([1, -1e-3, 1e-3], 0) + 1e-3 * draw_covariances(1, 3)[0]
    assert length(q, M.transport(p, q, v)) == pytest.approx(length(p, v), rel=1e-8)


def test_derivative_of_coordinates_at_repeated_eigenvalues(x64):
    H, V = draw_covariances(2, 3)

    @jax.jit
    def run(t):
        def both(t):
            p = np.diag([1.0, 1, 2]) + t * H
            return M.to_coordinates(p, V), M.from_coordinates(p, V.ravel()[:6])

        return jax.jvp(both, (t,), (1.0,))

    for slope, up, down in zip(run(0.0)[1], run(1e-6)[0], run(-1e-6)[0], strict=True):
        assert_allclose(slope, (up - down) / 2e-6, atol=1e-7)
