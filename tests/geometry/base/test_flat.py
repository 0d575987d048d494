import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from geojax.geometry import Discrete, Euclidean
from tests.geometry.properties import ManifoldProperties, MetricSpaceProperties


class TestEuclidean(ManifoldProperties):
    space = Euclidean(3)

    def isometry(self, X):
        return 1 - X[:, ::-1]


class TestDiscrete(MetricSpaceProperties):
    space = Discrete()
    differentiable = False

    def points(self, n):
        return np.arange(n) % 4.0

    def isometry(self, X):
        return 7 - X


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_wide_vectors_keep_close_and_repeated_pairs_far_from_the_origin(dtype):
    rng = np.random.default_rng(0)
    X = 100 + rng.normal(size=(12, 40))
    X[3], X[5] = X[2], X[4] + 1e4 * np.finfo(dtype).eps * rng.normal(size=40)
    X = X.astype(dtype)
    assert_allclose(Euclidean(40).pairwise_dist(X), cdist(X, X), rtol=20 * np.finfo(dtype).eps)


def test_discrete_takes_strings():
    assert Discrete().pairwise_dist(["a", "b", "a"]).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
