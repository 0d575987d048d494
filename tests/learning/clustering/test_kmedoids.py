import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from geojax import geometry as g
from geojax.learning import fit_kmedoids
from tests.learning.clustering.samples import MANIFOLDS, draw_clusters


@pytest.mark.parametrize("M", MANIFOLDS, ids=str)
def test_planted_clusters_are_recovered(M):
    X, expected = draw_clusters(M)
    fit = fit_kmedoids(M, X, 3, key=0)
    assert_array_equal(fit.labels, expected)
    assert_array_equal(fit.predict(X), expected)
    assert_array_equal(fit.centers, X[fit.medoid_indices])


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_global_minimum_of_a_small_sample(seed, n_clusters):
    X = np.random.default_rng(seed).normal(size=(11, 2))
    D = cdist(X, X)
    subsets = itertools.combinations(range(len(X)), n_clusters)
    expected = min(D[list(rows)].min(axis=0).sum() for rows in subsets)
    assert_allclose(fit_kmedoids(None, X, n_clusters, key=seed).inertia, expected)


def test_no_swap_improves_one_restart_over_several_blocks():
    X = np.random.default_rng(0).normal(size=(500, 3))
    fit, D = fit_kmedoids(None, X, 4, key=0, n_init=1), cdist(X, X)
    for cluster in range(4):
        others = D[np.delete(fit.medoid_indices, cluster)].min(axis=0)
        assert_allclose(np.minimum(D, others).sum(axis=1).min(), fit.inertia)


def test_a_distance_matrix_gives_the_fit_of_its_points(each_backend):
    X, queries = np.random.default_rng(0).normal(size=(2, 20, 2))
    expected = fit_kmedoids(None, X, 3, key=0)
    fit = fit_kmedoids(g.Precomputed(), cdist(X, X), 3, key=0)
    assert_array_equal(fit.medoid_indices, expected.medoid_indices)
    assert_allclose(fit.transform(cdist(queries, X)), expected.transform(queries))


def test_labels_are_clustered_by_value():
    fit = fit_kmedoids(g.Discrete(), ["z", "z", "m", "m", "m", "a"], 2, key=0)
    assert (fit.centers.tolist(), fit.inertia) == (["z", "m"], 1)
    assert fit.predict(["m", "z"]).tolist() == [1, 0]


def test_more_clusters_than_distinct_points():
    with pytest.raises(ValueError, match="distinct points in X is 1"):
        fit_kmedoids(None, [4, 4, 4], 2, key=0)
