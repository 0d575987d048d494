import dataclasses
import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.clustering import Kmeans
from sklearn.cluster import KMeans

from geojax import geometry as g
from geojax._core.backend import force_backend
from geojax.learning import fit_kmeans, frechet_mean
from tests.learning import real_data
from tests.learning.clustering.samples import MANIFOLDS, draw_clusters


def assert_is_fixed_point(M, X, fit, tolerance=1e-7):
    distances = M.pairwise_dist(X, fit.centers)
    assert_array_equal(fit.labels, distances.argmin(axis=1))
    assert_allclose(fit.inertia, np.sum(distances.min(axis=1) ** 2), rtol=tolerance, atol=1e-20)
    for label, center in enumerate(fit.centers):
        assert M.dist(center, frechet_mean(M, X[fit.labels == label]).point) < tolerance


@pytest.mark.parametrize("M", MANIFOLDS, ids=str)
def test_planted_clusters_are_recovered(M):
    X, expected = draw_clusters(M)
    fit = fit_kmeans(M, X, 3, key=0)
    assert_array_equal(fit.labels, expected)
    assert_array_equal(fit.predict(X), expected)
    assert_is_fixed_point(M, X, fit)


@pytest.mark.parametrize(
    ("M", "manifold"),
    [(g.ChordalSphere(3), g.Sphere(3)), (g.FullProcrustes((5, 2)), g.KendallShape((5, 2)))],
)
def test_spaces_with_a_mean_but_no_logarithm(M, manifold):
    X, expected = draw_clusters(manifold)
    fit = fit_kmeans(M, X, 3, key=0)
    assert_array_equal(fit.labels, expected)
    assert_is_fixed_point(M, X, fit)


@pytest.mark.parametrize("M", [g.Sphere(3), g.Torus(2), g.Hyperbolic(3)], ids=str)
def test_widely_spread_data_reaches_a_fixed_point(M):
    X = M.random_point(0, 60)
    assert_is_fixed_point(M, X, fit_kmeans(M, X, 6, key=0))


def test_a_cluster_opposite_the_mean_is_not_split():
    directions = [[0.2, 0, 1], [-0.2, 0, 1], [0, 0.2, 1], [0, -0.2, 1], [0, 0, -1]]
    expected = np.arange(100) % 5
    X = np.array(directions)[expected] + np.random.default_rng(0).normal(0, 0.02, (100, 3))
    M = g.Sphere(3)
    assert_array_equal(fit_kmeans(M, M.project(X), 5, key=0).labels, expected)


def test_strong_negative_curvature():
    M = g.SPDAffineInvariant(3)
    vectors = np.random.default_rng(0).normal(0, 3, (40, 6))
    X = M.exp(np.eye(3), M.from_coordinates(np.eye(3), vectors))
    assert_is_fixed_point(M, X, fit_kmeans(M, X, 2, key=0, n_init=3), 1e-6)


@given(st.lists(st.integers(-20, 20), min_size=3, max_size=12), st.integers(1, 3))
def test_the_global_minimum_on_a_line(values, n_clusters):
    n_clusters = min(n_clusters, len(set(values)))
    expected = min(
        sum(len(part) * part.var() for part in np.split(np.sort(values), cuts))
        for cuts in itertools.combinations(range(1, len(values)), n_clusters - 1)
    )
    assert_allclose(fit_kmeans(None, values, n_clusters, key=0).inertia, expected, atol=1e-9)


@pytest.mark.parametrize(("n", "d", "k"), [(300, 2, 5), (60, 200, 4)])
def test_inertia_is_no_higher_than_scikit_learns(n, d, k):
    X = np.random.default_rng(0).normal(size=(n, d))
    expected = KMeans(k, n_init=10, random_state=0).fit(X).inertia_
    assert fit_kmeans(None, X, k, key=0).inertia <= expected * (1 + 1e-9)


def test_inertia_is_no_higher_than_pyriemanns(monkeypatch):
    # pyRiemann 0.12 compares versions as text, and so takes scikit-learn 1.10 to precede 1.3.
    monkeypatch.setattr("sklearn.__version__", "1.9")
    X = real_data.tensors()[1]
    peer = Kmeans(3, n_init=3, random_state=0).fit(X)
    expected = np.sum(peer.transform(X).min(axis=1) ** 2)
    assert fit_kmeans(g.SPDAffineInvariant(3), X, 3, key=0).inertia <= expected * (1 + 1e-9)


def test_one_cluster_and_one_for_each_point():
    M = g.Sphere(3)
    X = draw_clusters(M, 2, 3)[0]
    assert_allclose(fit_kmeans(M, X, 1, key=0).centers[0], frechet_mean(M, X).point, atol=1e-10)
    assert_allclose(fit_kmeans(M, X, 6, key=0).centers, X, atol=1e-12)


def test_compiled_fit_and_traced_prediction(each_backend):
    M = g.Sphere(3)
    with force_backend("numpy"):
        X, expected = draw_clusters(M, 2)
        expected_centers = [frechet_mean(M, X[i::2]).point for i in (0, 1)]
    fit = fit_kmeans(M, X.astype("float32"), 2, key=jax.random.key(0), n_init=2)
    assert fit.centers.dtype == fit.inertia.dtype == np.float32
    assert_array_equal(fit.labels, expected)
    assert_allclose(fit.centers, expected_centers, atol=1e-6)
    assert_array_equal(jax.jit(fit.predict)(X), expected)


def test_a_user_defined_space_with_a_mean():
    @dataclasses.dataclass(frozen=True)
    class Line(g.MetricSpace):
        shape = (1,)

        def dist(self, p, q):
            return jnp.abs(p - q)[..., 0]

        def find_mean(self, X, weights, start=None):
            return weights @ X, 0.0, True, 0

    assert fit_kmeans(Line(), [[0], [2], [9]], 2, key=0).centers.tolist() == [[1], [9]]


def test_predict_selects_columns_by_name_after_pickling():
    table = pd.DataFrame({"a": [0, 1, 9], "b": [9, 8, 0]})
    fit = pickle.loads(pickle.dumps(fit_kmeans(None, table, 2, key=0)))
    assert fit.predict(table[["b", "a"]]).tolist() == [0, 0, 1]
    assert fit.predict([9, 1]) == 1
    assert fit.to_frame()["sizes"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_kmeans(None, [1, 2], 3, key=0), "n_samples=2"),
        (lambda: fit_kmeans(None, [1, 1, 2, 2], 3, key=0), "distinct points in X is 2"),
        (lambda: fit_kmeans(None, [1, np.nan], 1, key=0), r"X\[1\]"),
        (lambda: fit_kmeans(None, [1, 2], 1, key=0, n_init=0), "n_init"),
        (lambda: fit_kmeans(None, [1, 2], 1, key=0, n_init=10**12), "Lower n_init"),
        (lambda: fit_kmeans(g.Precomputed(), 1 - np.eye(3), 2, key=0), "fit_kmedoids"),
        (lambda: jax.jit(lambda X: fit_kmeans(None, X, 1, key=0))(np.ones(3)), "jax.jit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


@pytest.mark.filterwarnings("ignore:overflow")
def test_overflow_is_refused():
    with pytest.raises(ValueError, match="overflow"):
        fit_kmeans(None, [0, 1e200, 3e200], 2, key=0)
