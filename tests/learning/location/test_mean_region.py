import jax
import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

from geojax.geometry import Euclidean, Sphere, Torus
from geojax.learning import mean_confidence_region
from tests.learning import real_data

LINE = Euclidean(1)
x = np.random.default_rng(0).normal(size=20)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_on_normal_numbers_it_is_close_to_the_t_interval(level):
    region = mean_confidence_region(LINE, x, key=0, level=level)
    assert_allclose(region.mean, x.mean())
    t_radius = scipy.stats.t.ppf((1 + level) / 2, 19) * scipy.stats.sem(x)
    assert_allclose(region.radius, t_radius, rtol=0.1)
    probes = x.mean() + region.radius * np.array([-0.99, 1.01])
    assert region.contains(probes).tolist() == [True, False]


def test_coverage_on_the_sphere():
    pole = np.array([0.0, 0, 1])
    samples = scipy.stats.vonmises_fisher(pole, 30, seed=0).rvs((100, 20))
    covered = [
        mean_confidence_region(Sphere(3), X, key=i, level=0.8, n_resamples=63).contains(pole)
        for i, X in enumerate(samples)
    ]
    assert 0.7 < np.mean(covered) < 0.92


def test_field_directions_give_about_fishers_cone():
    table, X = real_data.directions()
    X = X[table.polarity == "n"]
    n, resultant = len(X), np.linalg.norm(X.sum(axis=0))
    cone = np.arccos(1 - (n - resultant) / resultant * (20 ** (1 / (n - 1)) - 1))
    assert_allclose(mean_confidence_region(Sphere(3), X, key=0).radius, cone, rtol=0.12)


def test_equal_samples_give_a_radius_of_zero():
    point = np.array([1, 2, 2]) / 3
    region = mean_confidence_region(Sphere(3), np.tile(point, (20, 1)), key=0, n_resamples=63)
    assert region.radius < 1e-12
    assert region.contains(point)


def test_a_traced_call_gives_the_eager_radius():
    traced = jax.jit(lambda x: mean_confidence_region(LINE, x, key=0))(x)
    assert_allclose(traced.radius, mean_confidence_region(LINE, x, key=0).radius, rtol=1e-5)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (x[:4], {}, "at least 5"),
        (x, {"clusters": np.arange(20) % 7}, "at least 8"),
        (x, {"strata": np.arange(20) > 17}, "at least 3 rows"),
        (x, {"clusters": np.arange(19)}, "one label per sample"),
        (x, {"level": 95}, "level must be"),
        (x, {"n_resamples": 18}, "Pass at least 19"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        mean_confidence_region(LINE, X, key=0, **options)


def test_too_many_resamples_are_refused():
    with pytest.raises(MemoryError, match="Lower n_resamples"):
        mean_confidence_region(LINE, x, key=0, n_resamples=10**12)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-20, "f"), (1e20, "f"), (1e170, "d")])
def test_extreme_units_change_nothing(unit, dtype):
    region = mean_confidence_region(LINE, (x * unit).astype(dtype), key=0)
    assert_allclose(region.radius / unit, mean_confidence_region(LINE, x, key=0).radius, rtol=1e-4)


def test_clusters_give_about_the_cluster_robust_t_interval(each_backend):
    subjects = np.repeat(np.arange(40), 2 + np.arange(40) % 4)
    values = np.random.default_rng(1).normal(size=40)[subjects] + np.sin(np.arange(140))
    peer = sm.OLS(values, np.ones(140)).fit(
        cov_type="cluster", cov_kwds={"groups": subjects}, use_t=True
    )
    region = mean_confidence_region(LINE, values, key=0, clusters=subjects)
    assert_allclose(region.radius, np.ptp(peer.conf_int()) / 2, rtol=0.08)
    reordered = mean_confidence_region(LINE, values[::-1], key=0, clusters=subjects[::-1])
    assert_allclose(reordered.radius, region.radius)


def test_strata_remove_the_variation_between_them():
    sites = np.arange(60) % 3
    values = 100 * sites + np.random.default_rng(1).normal(size=60)
    standard_error = np.sqrt(sum(values[sites == s].var(ddof=1) for s in range(3)) / 20) / 3
    region = mean_confidence_region(LINE, values, key=0, strata=sites)
    assert_allclose(region.radius, scipy.stats.t.ppf(0.975, 57) * standard_error, rtol=0.08)


def test_widely_spread_angles_are_reported_and_get_a_stricter_quantile():
    angles = np.random.default_rng(0).vonmises(0, 0.5, 30)
    region = mean_confidence_region(Torus(1), angles, key=0, n_resamples=199)
    distances = Torus(1).dist(region.mean, region.bootstrap_means)
    assert region.is_widely_spread
    assert np.mean(distances <= region.radius) > 0.96
    assert not mean_confidence_region(Torus(1), angles / 4, key=0, n_resamples=19).is_widely_spread
