"""The exact permutation method."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax.learning.dependence._statistics import residual_permutation

from .test_conditional import assert_same_test, run_test


@pytest.fixture
def without_tail(monkeypatch):
    monkeypatch.setattr(residual_permutation, "needs_tail_count", lambda *_: False)


def test_the_null_is_that_of_the_data_permuted_within_categories(without_tail):
    x, y = np.random.default_rng(0).exponential(size=(2, 6))
    site, parts = list("aaabbb"), np.array(list(itertools.permutations(range(3))))
    orders = [np.r_[a, 3 + b] for a in parts for b in parts]
    exact = np.array([run_test(x, y[order], site, at=()).statistic for order in orders])
    test = run_test(x, y, site, at=(), n_resamples=9999)
    errors = abs(test.null_distribution[:, None] - exact)
    assert errors.min(axis=0).max() < 1e-8
    assert errors.min(axis=1).max() < 1e-8
    assert_allclose(test.pvalue, np.mean(exact >= exact[0] - 1e-8), atol=0.02)


def test_opposite_effects_are_found_and_located(without_tail):
    x, noise = np.random.default_rng(0).normal(size=(2, 240))
    site = np.arange(240) % 3
    test = run_test(x, (site - 1) * x + noise + site, site.astype(str))
    assert test.method == "permutation"
    assert test.pvalue == 0.01
    assert (test.adjusted_pvalues < 0.05).tolist() == [True, False, True]


def test_the_approximate_pvalue_agrees_with_many_resamples():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    data = x, 0.75 * x + noise, np.arange(40) % 2 == 0
    expected = run_test(*data, at=(), n_resamples=20_000).pvalue
    assert expected < 0.01
    assert 0.5 < run_test(*data, at=()).approximate_pvalue / expected < 2


def test_jit_gives_the_eager_result(x64):
    x, y = np.random.default_rng(0).normal(size=(2, 40))

    def run_traced(x, y):
        return run_test(x, y, np.arange(40) % 2 == 0, method="permutation")

    assert_same_test(jax.jit(run_traced)(x, y), run_traced(x, y))
    with pytest.raises(TypeError, match="z cannot be traced"):
        jax.jit(lambda z: run_test(x, y, z, method="permutation"))(x)
