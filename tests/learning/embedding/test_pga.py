import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.geometry.mean import mean_riemann
from pyriemann.geometry.tangentspace import tangent_space
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from geojax.geometry import Discrete, Euclidean, KendallShape, SPDAffineInvariant, Sphere
from geojax.learning import principal_geodesic_analysis as pga
from tests.learning import real_data

M = Euclidean(4)
X = np.random.default_rng(0).gamma(2, size=(30, 4)) * [5, 3, 1, 0.1] + 7


@pytest.mark.parametrize("data", [X, X.T], ids=["tall", "wide"])
def test_it_is_pca_on_euclidean_data(data):
    fit, peer = pga(Euclidean(data.shape[1]), data), PCA(2).fit(data)
    signs = np.sign(np.sum(fit.components * peer.components_, axis=1))
    assert_allclose(fit.components * signs[:, None], peer.components_, atol=1e-11)
    assert_allclose(fit.coordinates * signs, peer.transform(data), atol=1e-10)
    assert_allclose(fit.explained_variance, peer.explained_variance_)
    assert_allclose(fit.diagnostics["explained_variance_ratio"], peer.explained_variance_ratio_)
    assert_allclose(fit.transform(data), fit.coordinates, atol=1e-12)


def test_tensors_agree_with_pyriemann():
    _, tensors = real_data.tensors()
    space = SPDAffineInvariant(3)
    fit = pga(space, tensors, n_components=None)
    peer = PCA().fit_transform(tangent_space(tensors, mean_riemann(tensors, tol=1e-14)))
    assert_allclose(abs(fit.coordinates[:, :5]), abs(peer[:, :5]), atol=1e-9)
    assert_allclose(fit.inverse_transform(fit.coordinates), tensors, atol=1e-12)
    distances = space.dist(fit.mean, fit.mode(1))
    assert_allclose(distances, peer[:, 1].std(ddof=1) * np.array([2, 1, 0, 1, 2]), atol=1e-10)


def test_wings_agree_with_r_in_any_order_and_orientation(external):
    reference = json.loads((external.parents[1] / "reference" / "shapes.json").read_text())
    wings = real_data.wings(external)[1][:60]
    fit = pga(KendallShape((12, 2)), wings, n_components=4)
    assert_allclose(100 * fit.explained_variance_ratio, reference["pca_percent"], atol=1e-3)
    moved = pga(KendallShape((12, 2)), wings[::-1] @ [[-3, 4], [-4, -3]] + 9, n_components=4)
    assert_allclose(moved.coordinates[::-1], fit.coordinates, atol=1e-10)


@given(st.integers(0, 2**32), st.sampled_from([1e-12, 1.0, 1e12]))
def test_scores_ignore_order_rotation_and_units(seed, unit):
    rng = np.random.default_rng(seed)
    order, rotation = rng.permutation(30), np.linalg.qr(rng.normal(size=(4, 4))).Q
    moved = pga(M, X[order] @ rotation * unit)
    assert_allclose(moved.coordinates / unit, pga(M, X).coordinates[order], atol=1e-9)


def test_symmetric_data_has_a_stable_sign_too():
    line = np.linspace(-1, 1, 30)[:, None] * [1, -2, 0, 0]
    for data in (line, line[::-1]):
        assert_allclose(pga(M, data).components[0], np.array([-1, 2, 0, 0]) / 5**0.5, atol=1e-12)


def test_a_share_keeps_the_fewest_components_that_reach_it():
    first, second = np.cumsum(pga(M, X).explained_variance_ratio)
    assert pga(M, X, n_components=first - 1e-6).n_components == 1
    assert pga(M, X, n_components=second - 1e-6).n_components == 2


@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
def test_equal_samples_have_zero_variance_and_orthonormal_components(shape):
    fit = pga(Euclidean(shape[1]), np.full(shape, 0.1))
    assert not np.any([fit.explained_variance, fit.explained_variance_ratio])
    assert_allclose(fit.components @ fit.components.T, np.eye(2), atol=1e-14)
    assert_allclose(fit.mode(0), 0.1)


def test_no_dim_by_dim_matrix_is_formed_for_few_large_matrices():
    space = SPDAffineInvariant(200)
    program = jax.make_jaxpr(lambda X: pga(space, X))(jax.ShapeDtypeStruct((100, 200, 200), "f"))
    assert f"100,{space.dim}" in str(program)
    assert f"{space.dim},{space.dim}" not in str(program)


def test_float32_under_jit_and_vmap():
    points = (X[:, :3] / np.linalg.norm(X[:, :3], axis=1, keepdims=True)).astype("f")
    fits = jax.jit(jax.vmap(lambda X: pga(Sphere(3), X)))(np.stack([points, points[::-1]]))
    assert fits.coordinates.dtype == pga(M, X.astype("f")).mode().dtype == np.float32
    assert_allclose(fits.coordinates[0], fits.coordinates[1, ::-1], atol=1e-5)


def test_the_gradient_survives_repeated_zero_eigenvalues(x64):
    data, direction = X * [1, 1, 0, 0], np.cos(X)

    def compute_score(t):
        return pga(M, data + t * direction).coordinates[0, 0]

    assert_allclose(
        jax.jit(jax.grad(compute_score))(0.0),
        (compute_score(1e-6) - compute_score(-1e-6)) / 2e-6,
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pga(M, X[:1]), ValueError, "X has 1, and at least 2"),
        (lambda: pga(M, X, n_components=5), ValueError, "at most 4"),
        (lambda: pga(M, X, n_components=1.0), ValueError, "share between 0 and 1"),
        (lambda: pga(M, X, n_components=0), ValueError, "at least 1"),
        (lambda: pga(Discrete(), X), TypeError, "M must be a Manifold"),
        (lambda: pga(M, np.where(X[3] == X, np.nan, X)), ValueError, r"X\[3\].*NaN"),
        (lambda: pga(M, X).transform(X[:, :3]), ValueError, r"X has shape \(30, 3\)"),
        (lambda: pga(M, X).inverse_transform([1, 2, 3]), ValueError, "has 2 components"),
        (lambda: pga(M, X).mode(2), ValueError, "below 2"),
        (lambda: jax.jit(lambda X: pga(M, X, n_components=0.9))(X), TypeError, "integer under jit"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("unit", "dtype"), [(1e-20, "f"), (1e80, "d"), (1e-170, "d")])
def test_extreme_units_change_nothing(unit, dtype):
    fit, expected = pga(M, (X * unit).astype(dtype)), pga(M, X)
    assert_allclose(fit.explained_variance_ratio, expected.explained_variance_ratio, rtol=1e-4)
    assert_allclose(fit.mode(0) / unit, expected.mode(0), atol=1e-3)


@pytest.mark.parametrize("deviation", [0.05, 1.0])
def test_distortion_estimates_the_error_over_all_pairs(deviation):
    S = Sphere(3)
    points = S.exp([0, 0, 1], np.random.default_rng(0).normal(0, deviation, (200, 3)))
    fit, exact = pga(S, points), np.arccos(1 - pdist(points, "cosine"))
    expected = np.linalg.norm(pdist(fit.coordinates) - exact) / np.linalg.norm(exact)
    assert expected / 1.5 < fit.distortion < 1.5 * expected
    assert pga(M, X).distortion == 0
