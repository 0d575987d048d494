import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import KernelPCA

from geojax import geometry as g
from geojax.learning import compute_mds
from tests.learning.clustering.samples import MANIFOLDS


@pytest.mark.parametrize("M", [*MANIFOLDS, g.ChordalSphere(3), g.FullProcrustes((4, 2))], ids=str)
def test_the_literal_formula(M):
    X = (M if isinstance(M, g.Manifold) else g.Euclidean(np.prod(M.shape))).random_point(0, 12)
    if not isinstance(M, g.Manifold):
        X = (X / np.linalg.norm(X, axis=1, keepdims=True)).reshape(12, *M.shape)
    centering = np.eye(12) - 1 / 12
    values, vectors = np.linalg.eigh(-centering @ M.pairwise_dist(X) ** 2 @ centering / 2)
    mds = compute_mds(M, X)
    assert_allclose(mds.eigenvalues, values[::-1], atol=1e-10)
    assert_allclose(abs(mds.coordinates), abs(vectors * abs(values) ** 0.5)[:, :-3:-1], atol=1e-8)
    assert_allclose(mds.negative_share, -values[values < 0].sum() / abs(values).sum(), atol=1e-12)
    assert mds.negative_count == np.sum(values < -1e-10)


def test_agreement_with_kernel_pca():
    M = g.SPDAffineInvariant(3)
    X = M.random_point(0, 20)
    expected = KernelPCA(3, kernel="precomputed").fit_transform(-(M.pairwise_dist(X) ** 2) / 2)
    assert_allclose(abs(compute_mds(M, X, 3).coordinates), abs(expected), atol=1e-10)


@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([1e-100, 1, 1e100]))
def test_euclidean_distances_are_reproduced_in_any_row_order(seed, d, unit):
    X = np.random.default_rng(seed).normal(size=(9, d)) * unit
    mds, reverse = compute_mds(None, X, 5), compute_mds(g.Precomputed(), cdist(X, X)[::-1, ::-1], 5)
    assert_allclose(pdist(mds.coordinates), pdist(X))
    assert_allclose(mds.coordinates, reverse.coordinates[::-1], atol=1e-9 * unit)
    assert mds.negative_count == reverse.negative_count == 0
    assert not mds.coordinates[:, d:].any()


def test_identical_points():
    mds = compute_mds(None, np.full((4, 2), 0.1))
    assert not mds.coordinates.any() and mds.negative_share == 0


@pytest.mark.parametrize("M", [g.Sphere(3), g.Euclidean(3)], ids=str)
def test_traced_calls_agree(M, x64):
    X = np.asarray(M.random_point(0, 10))
    traced = jax.jit(lambda X: compute_mds(M, X))(X)
    assert_allclose(traced.coordinates, compute_mds(M, X).coordinates, atol=1e-10)
    assert_allclose(traced.eigenvalues, compute_mds(M, X).eigenvalues, atol=1e-10)


def test_too_many_components():
    with pytest.raises(ValueError, match="at most 1 dimensions"):
        compute_mds(None, [1, 2])
