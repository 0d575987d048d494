import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geojax.geometry import Correlation
from geojax.learning import frechet_mean
from tests.geometry.geomstats_values import AgreesWithGeomstats
from tests.geometry.properties import ManifoldProperties


class TestCorrelation(ManifoldProperties, AgreesWithGeomstats):
    space = Correlation(4)
    entry = "correlation"

    def points(self, n):
        return np.stack([np.corrcoef(x) for x in np.random.default_rng(0).normal(size=(n, 4, 12))])

    def isometry(self, X):
        return np.roll(X, 1, axis=(1, 2))

    @pytest.mark.parametrize(
        ("matrix", "reason"),
        [(np.diag([1, 4, 1, 1]), r"\[1, 1\] is 4, not 1"), (np.ones((4, 4)), "positive definite")],
    )
    def test_other_matrices_are_refused(self, matrix, reason):
        X = self.sample()
        X[2] = matrix
        with pytest.raises(ValueError, match=f"sample 2.*{reason}"):
            self.space.pairwise_dist(X)


def test_two_variables_are_averaged_by_fishers_z():
    r = np.array([-0.3, 0.9, 0.999999])
    mean = frechet_mean(Correlation(2), [[[1, x], [x, 1]] for x in r])
    assert mean.point[0, 1] == pytest.approx(np.tanh(np.arctanh(r).mean()), rel=1e-10)


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([1, 1e-2, 1e-4]))
def test_nearly_singular_matrices_are_recovered_from_their_chart(seed, rank, noise):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(12, rank)) @ rng.normal(size=(rank, 30))
    C = np.corrcoef(series + noise * rng.normal(size=series.shape))
    mean = frechet_mean(Correlation(12), [C]).point
    assert_allclose(mean, C, atol=1e-12)
    assert_array_equal(np.diag(mean), 1)
