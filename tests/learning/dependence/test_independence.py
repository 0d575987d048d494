import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax._core.backend import force_backend
from geojax.datasets import von_mises_fisher
from geojax.geometry import ChordalSphere, Precomputed, Sphere
from geojax.learning import _calibration as calibration
from geojax.learning import distance_correlation, independence_test

from . import literal


def test_the_pvalue_counts_the_data_as_one_resample():
    assert independence_test(range(25), range(25), key=0, n_resamples=100).pvalue == 1 / 101


def test_the_null_is_the_permutation_distribution_and_ties_count():
    x, y = np.array([0.1, 0.7, 0.2, 1.9, 1.3]), np.array([0, 1, 0, 1, 1])
    a, w = literal.distances(x), np.ones(5)
    exact = np.array(
        [literal.correlation_squared(a, literal.distances(p), w) for p in itertools.permutations(y)]
    )
    test = independence_test(x, y, key=1, n_resamples=9999)
    assert np.abs(test.null_distribution[:, None] ** 2 - exact).min(axis=1).max() < 1e-12
    assert_allclose(test.pvalue, np.mean(exact >= exact[0] - 1e-12), atol=0.012)


@pytest.fixture
def pair():
    x, noise = np.random.default_rng(3).normal(size=(2, 301))
    return x, 0.1 * x + noise > 0


def test_the_statistic_is_the_distance_correlation(pair):
    test = independence_test(*pair, key=0, n_resamples=99)
    assert_allclose(test.statistic, distance_correlation(*pair).correlation, atol=1e-12)
    assert test.effect_size == distance_correlation(*pair).corrected_correlation_squared
    assert "effect_size" in repr(test)
    assert "statistic" not in repr(test)
    assert test.to_frame().statistic[0] == test.statistic


def test_the_null_depends_on_the_key_and_not_on_row_order(pair):
    x, y = pair
    test = independence_test(x, y, key=5, n_resamples=99)
    order = np.argsort(y)
    same = independence_test(x[order], y[order], key=jax.random.key(5), n_resamples=99)
    other = independence_test(x, y, key=jax.random.PRNGKey(6), n_resamples=99)
    assert_allclose(same.null_distribution, test.null_distribution, atol=1e-12)
    assert not np.allclose(other.null_distribution, test.null_distribution)


def test_jit_gives_the_same_null(pair, x64):
    def run(x, y, key):
        return independence_test(x, y, key=key, n_resamples=99).null_distribution

    assert_allclose(jax.jit(run)(*pair, 2), run(*pair, 2), atol=1e-12)


def test_a_constant_has_a_pvalue_of_one(pair):
    test = independence_test(np.full(301, 0.1), pair[1], key=0, n_resamples=99)
    assert (test.statistic, test.pvalue) == (0, 1)


def test_the_test_detects_what_arc_length_cannot():
    x = von_mises_fisher([0, 0, 1], 0, 200, key=0)
    y = x * np.random.default_rng(0).choice([-1, 1], (200, 1))
    arcs, chords = ({"x_space": s, "y_space": s} for s in (Sphere(3), ChordalSphere(3)))
    assert abs(distance_correlation(x, y, **arcs).corrected_correlation_squared) < 0.03
    tests = [independence_test(x, y, key=0, n_resamples=99, **spaces) for spaces in (arcs, chords)]
    assert tests[0].pvalue == 0.01
    assert tests[0].effect_size == tests[1].effect_size
    assert (
        independence_test(x, abs(x[:, 2]), key=0, n_resamples=99, x_space=Sphere(3)).pvalue == 0.01
    )


def test_the_approximate_pvalue_goes_below_the_resampling_limit():
    x, noise = np.random.default_rng(0).normal(size=(2, 20))
    test = independence_test(x, x + 0.9 * noise, key=0, n_resamples=99)
    exact = independence_test(x, x + 0.9 * noise, key=1, n_resamples=200_000).pvalue
    assert exact < 0.003
    assert exact / 2 < test.approximate_pvalue < 2 * exact


@pytest.mark.parametrize("dense_size", [2048, 0])
def test_strata_confine_permutations(monkeypatch, dense_size):
    monkeypatch.setattr(calibration, "MAX_DENSE_TEST_SIZE", dense_size)
    site = np.arange(120) // 3
    x, y = np.random.default_rng(1).normal(size=(2, 120)) + site
    assert independence_test(x, y, key=0, n_resamples=99).pvalue == 0.01
    pairs = np.random.default_rng(1).normal(size=(15, 2, 120)) + site
    tests = [independence_test(*pair, key=0, n_resamples=39, strata=site) for pair in pairs]
    assert np.median([test.pvalue for test in tests]) > 0.25
    assert abs(np.mean([test.effect_size for test in tests])) < 0.02
    assert independence_test(x, x + y / 2, key=0, n_resamples=99, strata=site).pvalue == 0.01
    with pytest.raises(ValueError, match="y is constant within each of the strata"):
        independence_test(x, site % 2, key=0, strata=site)


def make_subjects(seed=0, count=30):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(count), rng.integers(2, 12, count))
    x = rng.normal(size=count)[subjects] + 0.2 * rng.normal(size=len(subjects))
    return x, (rng.permutation(count) % 2 == 0)[subjects], subjects


@pytest.mark.parametrize("dense_size", [2048, 0])
def test_a_label_of_each_cluster_is_permuted_between_clusters(monkeypatch, dense_size):
    monkeypatch.setattr(calibration, "MAX_DENSE_TEST_SIZE", dense_size)
    monkeypatch.setattr(calibration, "MAX_UNCOUNTED_PVALUE", np.inf)
    tests, naive = [], []
    for x, label, subjects in map(make_subjects, range(20)):
        tests.append(independence_test(x, label, key=0, n_resamples=39, clusters=subjects))
        naive.append(independence_test(x, label, key=0, n_resamples=19).pvalue)
    assert np.median(naive) <= 0.05 < 0.25 < np.median([test.pvalue for test in tests])
    assert abs(np.mean([test.effect_size for test in tests])) < 0.03
    test = independence_test(x + 3 * label, label, key=0, n_resamples=99, clusters=subjects)
    assert (test.pvalue, test.method) == (0.01, "permutation")
    shares = (subjects == np.arange(30)[:, None]) / np.bincount(subjects)[:, None]
    a, b = (shares @ literal.distances(v) @ shares.T for v in (x + 3 * label, label))
    assert_allclose(test.statistic**2, literal.correlation_squared(a, b, np.ones(30)), 0.01)


def test_clusters_in_which_both_vary_use_sign_flips():
    x, _, subjects = make_subjects()
    visit = np.arange(len(x)) % 2
    test = independence_test(x + visit, visit, key=0, n_resamples=99, clusters=subjects)
    assert (test.pvalue, test.method) == (0.01, "residual")
    with pytest.raises(ValueError, match="at least 8"):
        independence_test(x, visit, key=0, clusters=subjects % 5)


@pytest.mark.parametrize("kind", ["plain", "precomputed", "clusters", "strata"])
def test_tied_rows_give_one_pvalue_in_any_order(kind):
    rng = np.random.default_rng(0)
    x, y, labels = rng.integers(3, size=90), rng.integers(2, size=90), rng.integers(20, size=90)

    def compute_null(rows):
        options = {kind: labels[rows]} if kind in ("clusters", "strata") else {}
        values = (labels % 3 if kind == "clusters" else x)[rows]
        if kind == "precomputed":
            values, options = literal.distances(values), {"x_space": Precomputed()}
        return independence_test(
            values, y[rows], key=0, n_resamples=19, **options
        ).null_distribution

    assert_allclose(compute_null(rng.permutation(90)), compute_null(np.arange(90)), atol=1e-7)


def test_the_compiled_backend_agrees(each_backend):
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    test = independence_test(x, y, key=0, n_resamples=99)
    with force_backend("numpy"):
        expected = independence_test(x, y, key=0, n_resamples=99)
    assert test.pvalue == expected.pvalue
    assert_allclose(test.null_distribution, expected.null_distribution, atol=1e-12)
