"""The paths for large samples, checked against those that use all pairs."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax import geometry as g
from geojax.learning import _calibration as calibration
from geojax.learning import independence_test, local_correlation_band, local_distance_correlation


@pytest.mark.parametrize(
    "space",
    [g.Euclidean(1), g.Sphere(3), g.SPDAffineInvariant(2), g.KendallShape((4, 2))],
    ids=str,
)
def test_features_reproduce_the_dense_test(space, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.asarray(space.random_point(0, 320))
    y = np.asarray(space.dist(x[0], x))
    y = y + 4 * y.std() * rng.normal(size=320)
    monkeypatch.setattr(calibration, "MAX_UNCOUNTED_PVALUE", np.inf)
    dense = independence_test(x, y, key=0, n_resamples=99, x_space=space)
    monkeypatch.setattr(calibration, "MAX_DENSE_TEST_SIZE", 0)
    test = independence_test(x, y, key=0, n_resamples=99, x_space=space)
    assert dense.rank is None
    assert 16 <= test.rank <= 128
    # The omitted features add a constant to every resample, and little else.
    assert np.corrcoef(test.null_distribution**2, dense.null_distribution**2)[0, 1] > 0.99
    assert_allclose(test.effect_size, dense.effect_size, atol=0.003)


def test_a_rare_class_and_an_outlier_keep_their_features():
    x = np.random.default_rng(0).normal(size=20_000)
    label = np.arange(20_000) < 6
    test = independence_test(x + 3 * label, label, key=0, n_resamples=99)
    assert (test.pvalue, test.approximate_pvalue < 1e-4) == (0.01, True)
    assert independence_test(np.r_[9999, x[1:]], x**2, key=0, n_resamples=99).pvalue == 0.01
    assert independence_test(0 * x, x, key=0, n_resamples=99).pvalue == 1


def test_jit_agrees(xyz, monkeypatch, x64):
    monkeypatch.setattr(calibration, "MAX_DENSE_TEST_SIZE", 0)
    monkeypatch.setattr(calibration, "MAX_RANK", 20)

    def compute_null(x, y):
        return independence_test(x, y, key=0, n_resamples=19).null_distribution

    data = xyz[0][:128], xyz[1][:128]
    assert_allclose(jax.jit(compute_null)(*data), compute_null(*data), atol=1e-8)


@pytest.mark.parametrize("clusters", [None, np.arange(900) // 3])
def test_features_reproduce_the_dense_band(clusters, monkeypatch):
    first, second, z = np.random.default_rng(0).normal(size=(3, 900))
    data = 3 * z + first, 3 * z + first * z + second, z
    options = {"at": [-1, 0, 1], "bandwidth": 0.2, "clusters": clusters}

    def estimate():
        band = local_correlation_band(*data, key=0, **options)
        curve = local_distance_correlation(*data, **options)
        return band.rank, [band.estimate, band.lower, band.upper, curve.covariance_squared]

    dense_rank, expected = estimate()
    monkeypatch.setattr(calibration, "MAX_DENSE_CURVE_SIZE", 0)
    rank, values = estimate()
    assert (dense_rank, rank) == (None, 16)
    assert_allclose(values, expected, atol=0.02)


def test_features_do_not_depend_on_the_pairing(monkeypatch):
    # Pivots shared by x and y would raise the observed statistic above its resamples.
    monkeypatch.setattr(calibration, "MAX_DENSE_TEST_SIZE", 0)
    scores = []
    for x, y in np.random.default_rng(0).normal(size=(4, 2, 512, 40)):
        test = independence_test(x, y, key=0, n_resamples=39)
        scores.append(
            (test.statistic - test.null_distribution.mean()) / test.null_distribution.std()
        )
    assert abs(np.mean(scores)) < 1.5
