import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh

from geojax.geometry import SPDAffineInvariant, SPDLogEuclidean
from geojax.learning import frechet_mean
from tests.geometry.properties import ManifoldProperties


class TestLogEuclidean(ManifoldProperties):
    space = SPDLogEuclidean(3)

    def isometry(self, X):
        return 3 * np.linalg.inv(X)[:, ::-1, ::-1]


class TestAffineInvariant(ManifoldProperties):
    space = SPDAffineInvariant(3)

    def isometry(self, X):
        G = np.array([[2, 1, 0], [0, 1, -1], [1, 0, 3]])
        return G @ np.linalg.inv(X) @ G.T


@pytest.mark.parametrize(
    ("M", "length"), [(SPDLogEuclidean(2), 1.267186), (SPDAffineInvariant(2), 1.302848)]
)
def test_known_values(M, length):
    p = np.diag([4, 1])
    assert_allclose(M.norm(p, M.log(p, [[2, 1], [1, 2]])), length, atol=1e-6)
    mean = frechet_mean(M, [np.diag([np.e**2, 1]), np.eye(2)])
    assert_allclose(mean.point, np.diag([np.e, 1]), atol=1e-14)


@pytest.mark.parametrize("M", [SPDLogEuclidean(1), SPDAffineInvariant((1, 1))])
def test_one_by_one_matrices_keep_a_batch_of_one(M):
    distance = M.dist([[[2]]], [[[6]]])
    assert distance.shape == (1,) and distance == pytest.approx(np.log(3), rel=1e-15)


@pytest.mark.parametrize("d", [2, 3, 4, 35])
@given(seed=st.integers(0, 1000), spread=st.floats(1e-3, 3))
def test_pairwise_matches_generalised_eigenvalues(d, seed, spread):
    rng = np.random.default_rng(seed)
    U = np.linalg.qr(rng.normal(size=(6, d, d)))[0]
    X = U * np.exp(spread * rng.uniform(-1, 1, (6, 1, d))) @ U.mT
    expected = [[np.linalg.norm(np.log(eigvalsh(p, q))) for p in X] for q in X]
    assert_allclose(SPDAffineInvariant(d).pairwise_dist(X), expected, atol=1e-11)


@pytest.mark.parametrize("d", [4, 12])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_many_pairs_down_to_correlations_whose_squares_underflow(d, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    for size in [0.2 / d, *np.geomspace(0.01, 100, 9) * info.tiny**0.5, 0]:
        noise = size * rng.uniform(-1, 1, (16, d, d))
        X = (np.eye(d) * rng.uniform(0.5, 2, (16, 1, d)) + noise + noise.mT).astype(dtype)
        exact = X.astype(float)
        expected = [[np.linalg.norm(np.log(eigvalsh(p, q))) for p in exact] for q in exact]
        assert_allclose(SPDAffineInvariant(d).pairwise_dist(X), expected, atol=64 * info.eps)


def test_the_units_of_each_variable_do_not_matter():
    M, units = SPDAffineInvariant(3), np.array([1e-13, 1e-6, 1e3])
    X = TestAffineInvariant().sample()
    scaled = X * units * units[:, None]
    assert_allclose(M.pairwise_dist(scaled), M.pairwise_dist(X), rtol=1e-13)
    means = [frechet_mean(M, x, weights=np.ones(6)).point for x in (scaled, X)]
    assert_allclose(means[0] / units / units[:, None], means[1], atol=1e-13)


def test_repeated_points_are_at_exactly_zero():
    rows = np.arange(203) % 6
    D = SPDLogEuclidean(3).pairwise_dist(TestLogEuclidean().sample()[rows])
    assert (D[rows[:, None] == rows] == 0).all()


def test_a_singular_sample_is_named_with_a_remedy():
    X = np.stack([np.eye(3)] * 6)
    X[4] = [[2, -1, -1], [-1, 2, -1], [-1, -1, 2]]
    for M in SPDLogEuclidean(3), SPDAffineInvariant(3):
        with pytest.raises(ValueError, match=r"sample 4.*smallest eigenvalue is.*shrinkage"):
            M.pairwise_dist(X)


def test_asymmetry_is_accepted_only_from_rounding():
    M, X = SPDLogEuclidean(3), TestLogEuclidean().sample("float32")
    X[:, 0, 1] *= 1 + 2e-7
    assert M.belongs(X).all() and M.belongs(X.astype(float)).all()
    X[2, 0, 1] += 0.01
    with pytest.raises(ValueError, match=r"sample 2.*not symmetric: entry \[0, 1\]"):
        M.pairwise_dist(X.astype(float))


def test_project_makes_a_point_of_any_nonzero_matrix():
    M, X = SPDLogEuclidean(3), np.random.default_rng(0).normal(size=(6, 3, 3))
    assert M.belongs(M.project(X)).all()


def test_derivative_of_logm_at_the_identity(x64):
    H = np.array([[1.0, 2], [2, -3]])
    assert_allclose(jax.jvp(SPDLogEuclidean(2).logm, (np.eye(2),), (H,))[1], H, atol=1e-15)


def test_sizes_are_checked_and_shown():
    assert repr(SPDLogEuclidean(3)) == "SPDLogEuclidean((3, 3))"
    assert SPDLogEuclidean(3) == SPDLogEuclidean([3, 3]) != SPDAffineInvariant(3)
    with pytest.raises(ValueError, match=r"d or \(d, d\)"):
        SPDAffineInvariant((100, 3, 3))


def test_overflow_is_an_error():
    with pytest.raises(OverflowError, match="size and units of s"):
        SPDLogEuclidean(2).expm([[1000, 0], [0, 1]])
