import functools
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from geojax.datasets import simulate
from geojax.geometry import Sphere
from geojax.learning import change_points, local_correlation_band, local_distance_correlation
from geojax.learning._common.distances import Distances
from geojax.learning.dependence._band import _convert_to_student
from geojax.learning.dependence._change_points import _find_segment_starts
from geojax.learning.dependence._statistics.covariance import compute_influence, estimate_dependence

from . import literal


@pytest.mark.parametrize("clusters", [np.arange(14), np.arange(14) ** 2 // 25])
def test_the_influence_is_the_derivative_in_each_weight(clusters):
    rng = np.random.default_rng(0)
    a, b = map(literal.distances, rng.normal(size=(2, 14)) + rng.normal(size=14))
    w = rng.dirichlet(np.full(14, 9))

    def correlate(w):
        form = functools.partial(literal.compute_u_centered_covariance, clusters=clusters)
        return literal.correlation_squared(a, b, w, form)

    steps = 1e-6 * np.eye(14)
    slopes = [(correlate(w * (1 + step)) - correlate(w * (1 - step))) / 2e-6 for step in steps]
    arguments = Distances(a), Distances(b), w[:, None], clusters
    assert_allclose(compute_influence(*arguments)[:, 0], slopes, atol=1e-8)
    assert_allclose(estimate_dependence(*arguments).corrected_correlation_squared, correlate(w))


def test_the_student_quantile_agrees_with_scipy():
    df = np.array([6, 10, 30, 1e6])
    for quantile in (1.6, 2.0, 2.9):
        expected = stats.t.ppf(stats.norm.cdf(quantile), df)
        assert_allclose(_convert_to_student(quantile, df), expected, rtol=0.012)


def test_repeated_rows_do_not_narrow_a_band_with_clusters():
    naive, clustered = [], []
    for x, y, z in np.repeat(np.random.default_rng(0).normal(size=(10, 3, 80)), 5, axis=2):
        naive.append(local_correlation_band(x, y, z, key=0))
        clustered.append(local_correlation_band(x, y, z, key=0, clusters=np.arange(400) // 5))
    assert sum(band.lower.any() for band in naive) >= 7
    assert sum(band.lower.any() for band in clustered) <= 2
    with pytest.raises(ValueError, match="at least 8"):
        local_correlation_band(x, y, z, key=0, clusters=np.arange(400) % 3)
    with pytest.raises(ValueError, match="takes no clusters"):
        local_correlation_band(x, y, z, key=0, clusters=np.arange(400), method="quantile")


def test_strata_remove_shared_site_effects():
    rng = np.random.default_rng(0)
    site, (x, y, z) = rng.integers(5, size=300), rng.normal(size=(3, 300))
    assert local_correlation_band(x + 2 * site, y + 2 * site, z, key=0).lower.min() > 0.2
    assert (
        local_correlation_band(x + 2 * site, y + 2 * site, z, key=0, strata=site).lower.max() == 0
    )


@pytest.mark.parametrize("method", ["simultaneous", "quantile"])
def test_too_many_resamples_are_refused(xyz, method):
    with pytest.raises(MemoryError, match="Lower n_resamples"):
        local_correlation_band(*xyz, key=0, n_resamples=10**10, method=method)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_segments_minimize_the_sum_of_squares(seed, n_changes):
    signal = np.random.default_rng(seed).normal(size=11)

    def compute_cost(starts):
        parts = np.split(signal, starts)
        return sum(len(part) * part.var() if len(part) > 1 else np.inf for part in parts)

    expected = min(itertools.combinations(range(1, 11), n_changes), key=compute_cost)
    assert tuple(_find_segment_starts(signal, n_changes)) == expected


def test_the_band_surrounds_the_corrected_curve_and_grows_with_the_level(xyz):
    band, wider = (local_correlation_band(*xyz, key=0, level=level) for level in (0.9, 0.99))
    curve = local_distance_correlation(*xyz)
    assert_allclose(band.estimate, np.maximum(curve.corrected_correlation_squared, 0), atol=1e-12)
    assert (np.diff([0 * band.lower, wider.lower, band.lower, band.estimate], axis=0) >= 0).all()
    assert (np.diff([band.estimate, band.upper, wider.upper], axis=0) > 0).all()


def test_perfect_constant_and_unsupported_locations(xyz):
    x, _, z = xyz
    at = np.r_[np.zeros(23), 99]
    same, constant = (local_correlation_band(x, y, z, key=0, at=at) for y in (x, 0 * x))
    assert_allclose([same.lower[0], same.upper[0], constant.lower[0]], [1, 1, 0], atol=1e-6)
    assert (same.lower[-1], same.upper[-1]) == (0, 1)
    with pytest.raises(ValueError, match="level must be"):
        local_correlation_band(*xyz, key=0, level=95)


def test_the_quantile_band_keeps_the_bias_that_the_default_removes():
    x, y, z = np.random.default_rng(0).normal(size=(3, 200))
    published = local_correlation_band(x, y, z, key=0, method="quantile", n_resamples=100)
    plug_in = local_distance_correlation(x, y, z, bandwidth="scott").correlation ** 2
    assert_allclose(published.estimate, plug_in)
    assert ((published.lower > 0) & (published.lower < published.upper)).all()
    assert (local_correlation_band(x, y, z, key=0).lower == 0).all()


@pytest.mark.parametrize("name", ["I.4", "II.4"])
def test_the_change_in_the_simulations_is_near_zero(name):
    x, y, z = simulate(name, 200, key=0)
    sphere = Sphere(x.shape[1])
    curve = local_distance_correlation(x, y, z, x_space=sphere, y_space=sphere)
    assert abs(change_points(curve)[0]) < 0.1 * np.ptp(z)
    with pytest.raises(ValueError, match="too few for n_changes=20"):
        change_points(curve, n_changes=20)


def test_two_changes():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    z = np.linspace(0, 3, 200)
    curve = local_distance_correlation(x, np.where(abs(z - 1.5) < 0.5, x, noise), z, bandwidth=0.1)
    assert_allclose(change_points(curve, n_changes=2), [1, 2], atol=0.15)
