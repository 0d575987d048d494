import numpy as np
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.mean import mean_logchol

from geojax.geometry import SPDLogCholesky
from geojax.learning import frechet_mean
from tests.geometry.properties import ManifoldProperties, N


class TestLogCholesky(ManifoldProperties):
    space = SPDLogCholesky(3)

    def isometry(self, X):
        return X * np.outer([1, -1, 1], [1, -1, 1])

    def test_distances_and_mean_agree_with_pyriemann(self):
        X, weights = self.sample(), np.arange(1.0, N + 1)
        expected = pairwise_distance(X, metric="logchol")
        assert_allclose(self.space.pairwise_dist(X), expected, atol=1e-12)
        mean = frechet_mean(self.space, X, weights=weights)
        assert_allclose(mean.point, mean_logchol(X, sample_weight=weights), atol=1e-13)
