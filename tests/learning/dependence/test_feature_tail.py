"""Tails of permuted features, against explicit permutations and exact distributions."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from geojax.learning import conditional_independence_test, independence_test
from geojax.learning._resampling import cyclic_features
from geojax.learning._resampling.design import as_design
from geojax.learning.dependence._statistics.feature_tail import (
    count_feature_tail,
    plan_feature_tail,
)

from .test_tail import KEY, assert_within_factor


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4))
def test_shifted_products_are_those_of_permutations_within_strata(sizes):
    rng, n = np.random.default_rng(0), sum(sizes)
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    cycles = cyclic_features.arrange_cycles(as_design(n, None, strata), 64)
    a, b, length = rng.normal(size=(n, 2)), rng.normal(size=(n, 3)), len(cycles.rows)
    spectra = [
        cyclic_features.compute_feature_spectra(F, cycles, np.arange(n)[None]) for F in (a, b)
    ]
    for shift, product in enumerate(cyclic_features.compute_shifted_products(*spectra, length)):
        sources = np.arange(n)
        sources[cycles.rows] = np.roll(cycles.rows, -shift, axis=0)
        assert_array_equal(strata[sources], strata)
        assert_allclose(product, a.T @ b[sources], atol=1e-10)
    assert_array_equal(np.sort(np.r_[cycles.rows.ravel(), cycles.fixed_rows]), np.arange(n))


@pytest.mark.parametrize("ranks", [(1, 1), (30, 20)])
def test_white_features_have_a_chi_squared_tail(ranks):
    rng, n = np.random.default_rng(0), 3000
    a, b = (np.linalg.qr(F - F.mean(0))[0] for F in (rng.normal(size=(n, r)) for r in ranks))
    observed, plan = stats.chi2.isf(3e-4, np.prod(ranks)) / (n - 1), plan_feature_tail(as_design(n))
    assert_within_factor(count_feature_tail(KEY, [(a, b)], plan, np.ravel, observed, True), 3e-4)


def test_a_traced_count_equals_an_eager_one(x64):
    a, b = np.random.default_rng(0).normal(size=(2, 60, 9))
    plan = plan_feature_tail(as_design(60, None, np.arange(60) % 2))

    def count(a, b):
        return count_feature_tail(KEY, [(a, b)], plan, lambda s: s[:, 0], np.float64(7500), True)

    assert 1e-5 < count(a, b) < 0.1
    assert_allclose(jax.jit(count)(a, b), count(a, b), rtol=1e-8)


@pytest.mark.parametrize("n", [1500, 6000])
def test_a_rare_genotype_gets_fishers_exact_pvalue(n):
    is_carrier, is_case = np.arange(n) < 6, np.isin(np.arange(n), [0, 1, *range(10, 10 + n // 400)])
    expected = stats.hypergeom.sf(1, n, 6, is_case.sum())
    assert 1e-5 < expected < 2e-4
    assert_within_factor(independence_test(is_carrier, is_case, key=0).approximate_pvalue, expected)
    test = conditional_independence_test(is_carrier, is_case, np.full(n, "site"), key=0, at=())
    assert_within_factor(test.approximate_pvalue, expected)


@pytest.mark.parametrize("n", [1500, 6000])
def test_two_outliers_in_one_row_are_one_chance_in_n(n):
    x, y = np.random.default_rng(0).normal(size=(2, n))
    x[0] = y[0] = 1e4
    assert_within_factor(independence_test(x, y, key=0, n_resamples=99).approximate_pvalue, 1 / n)


def test_thousands_of_pairs_use_the_limit():
    n, rng = 30_000, np.random.default_rng(0)
    pair, is_treated = np.arange(n) // 2, np.arange(n) % 2 == 0
    is_positive = rng.random(n) < 0.5 + 0.025 * is_treated
    changes = np.diff(is_positive.reshape(-1, 2).astype(int))
    expected = stats.binomtest(int((changes > 0).sum()), np.count_nonzero(changes)).pvalue
    assert plan_feature_tail(as_design(n, None, pair)) is None
    assert 1e-7 < expected < 1e-3
    test = independence_test(is_treated, is_positive, strata=pair, key=0)
    assert_within_factor(test.approximate_pvalue, expected)
