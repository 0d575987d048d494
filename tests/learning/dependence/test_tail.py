import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from geojax._core.random import as_key
from geojax.learning._resampling import cyclic, hadamard
from geojax.learning._resampling.design import as_design
from geojax.learning.dependence._statistics import tail

KEY = as_key(0)


def assert_within_factor(actual, expected, factor=2):
    assert expected / factor < actual < expected * factor


@given(st.integers(1, 12), st.integers(2, 9))
def test_hadamard_sums_equal_explicit_sign_flips(bit_count, n):
    products, size = np.random.default_rng(n).normal(size=(2, n, n)), 2**bit_count
    codes = hadamard.draw_sign_codes(KEY, n, size)
    signs = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & codes)
    sums = hadamard.sum_flipped_terms(
        products.reshape(2, -1), (codes[:, None] ^ codes).ravel(), size
    )
    assert_allclose(sums, np.einsum("bi,kij,bj->kb", signs, products, signs), atol=1e-12)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_cyclic_sums_equal_explicit_permutations_within_strata(sizes):
    rng, n = np.random.default_rng(0), sum(sizes)
    strata = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    a, b = (x + x.T for x in rng.normal(size=(2, n, n)))
    orbits = cyclic.build_pair_orbits(as_design(n, None, strata))
    spectra = cyclic.compute_orbit_spectra(a[None], orbits)
    targets = cyclic.compute_target_spectra(b, orbits, np.arange(n)[None])
    sums = cyclic.sum_shifted_products(spectra, targets, orbits.cycle_length)[0]
    step, sources = np.arange(n), np.arange(n)
    step[orbits.first] = np.roll(orbits.first, -1, axis=0)
    assert (strata[step] == strata).all()
    for actual in sums:
        assert_allclose(actual, (a[sources][:, sources] * b).sum(), atol=1e-9)
        sources = step[sources]


@pytest.mark.parametrize("positive_count", [44, 46, 48])
def test_sign_flip_tail_matches_the_binomial(positive_count):
    observed = np.float64(2 * positive_count - 60) ** 2
    actual = tail.approximate_sign_flip_pvalue(KEY, np.ones((1, 60, 60)), observed, 0.001, 999)
    assert_within_factor(actual, 2 * stats.binom.sf(positive_count - 1, 60, 0.5))


@pytest.mark.parametrize(("carrier_count", "shared_count"), [(2, 2), (4, 3), (4, 4)])
def test_permutation_tail_of_a_rare_genotype_matches_the_hypergeometric(
    carrier_count, shared_count
):
    x, y = np.arange(100) < carrier_count, np.roll(np.arange(100) < 7, carrier_count - shared_count)
    a, b = np.outer(x, x) * 1.0, np.outer(y, y) * 1.0
    actual = tail.approximate_permutation_pvalue(KEY, a, b, as_design(100), 0.001, 999)
    assert_within_factor(actual, stats.hypergeom.sf(shared_count - 1, 100, 7, carrier_count))


def test_permutation_tail_within_pairs():
    x = np.tile([1.0, -1.0], 12)
    design = as_design(24, None, np.arange(24) // 2)
    a = np.outer(x, x)
    assert_within_factor(tail.approximate_permutation_pvalue(KEY, a, a, design, 0.001, 999), 2**-11)


def test_a_pvalue_with_enough_exceedances_is_kept():
    a = np.ones((20, 20))
    assert tail.approximate_sign_flip_pvalue(KEY, a[None], 3.0, 0.3, 999) == 0.3
    assert tail.approximate_permutation_pvalue(KEY, a, a, as_design(20), 0.3, 999) == 0.3


def test_extrapolation_decreases_and_stays_positive():
    products = np.random.default_rng(0).normal(size=(1, 200, 200)) / 200
    pvalues = [tail.approximate_sign_flip_pvalue(KEY, products, t, 0.001, 999) for t in (5, 7, 15)]
    assert all(p > q > 0 for p, q in itertools.pairwise(pvalues))
    null = stats.expon.ppf(np.arange(1, 1000) / 1000)
    assert_within_factor(tail.extrapolate_pvalue(-np.log(1e-5), null), 1e-5)
    assert tail.extrapolate_pvalue(null[499], null) == 0.501


def test_traced_counts_equal_eager_ones(x64):
    x, y = np.random.default_rng(0).normal(size=(2, 24))
    a, b = np.outer(x, x), np.outer(x + y, x + y)

    def count_both(a, b):
        return (
            tail.approximate_permutation_pvalue(KEY, a, b, as_design(24), 0.001, 999),
            tail.approximate_sign_flip_pvalue(KEY, (a * b)[None], (a * b).sum(), 0.001, 999),
            tail.compute_chi_squared_tail(9.0, a[0]),
        )

    assert_allclose(jax.jit(count_both)(a, b), count_both(a, b), rtol=1e-8)


@pytest.mark.parametrize("df", [1, 5, 200])
def test_chi_squared_saddlepoint(df):
    expected = np.array([0.9, 0.5, 0.05, 1e-5, 1e-12])
    observed = 3 * (stats.chi2.isf(expected, df) - df)
    assert_allclose(tail.compute_chi_squared_tail(observed, np.full(df, 3.0)), expected, rtol=0.15)


def test_chi_squared_saddlepoint_with_negative_and_zero_weights():
    laplace = tail.compute_chi_squared_tail(20.0, np.array([1.0, 1, -1, -1, 0]))
    assert_allclose(laplace, stats.laplace.sf(20, scale=2), rtol=0.1)
    assert tail.compute_chi_squared_tail(0.0, np.zeros(3)) == 1


def test_a_stepped_null_is_counted_to_the_end():
    x, y = np.arange(50) < 5, (np.arange(50) < 7) - 0.14
    a, b, design = np.outer(x, x) * 1.0, np.outer(y, y), as_design(50)
    for key in range(6):
        actual = tail.approximate_permutation_pvalue(as_key(key), a, b, design, 0.001, 999)
        assert_within_factor(actual, stats.hypergeom.pmf(5, 50, 7, 5))
