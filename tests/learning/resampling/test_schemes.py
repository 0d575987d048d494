"""Designs and random draws."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from geojax._core.random import as_key
from geojax.geometry import Precomputed
from geojax.learning._resampling import schemes
from geojax.learning._resampling.design import as_design
from geojax.learning._resampling.order import get_sort_keys

KEY = as_key(0)


def make_labels(seed, nested=True):
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 4, 12)))
    strata = clusters % 2 if nested else rng.integers(2, size=len(clusters))
    return rng.integers(3, size=len(clusters)), clusters, strata


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_permutations_respect_clusters_and_strata(seed, nested):
    x, clusters, strata = make_labels(seed, nested)
    design = as_design(len(x), clusters, strata, [x])
    same_cluster = clusters[:, None] == clusters
    for scheme in ("within", "between", "blocks"):
        for sources in schemes.draw_permutations(KEY, np.arange(5), design, scheme):
            assert ((clusters[sources][:, None] == clusters[sources]) == same_cluster).all()
            if scheme != "between" or nested:
                assert (strata[sources] == strata).all()
            if scheme != "between":
                assert sorted(sources) == list(range(len(x)))
            if scheme == "within":
                assert (clusters[sources] == clusters).all()


def test_stratified_permutations_are_uniform():
    design = as_design(5, strata=list("ababa"))
    draws = schemes.draw_permutations(KEY, np.arange(6000), design)
    counts = collections.Counter(map(tuple, draws))
    assert len(counts) == 12
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_draws_do_not_depend_on_row_order(seed, clustered, precomputed):
    x, clusters, strata = make_labels(seed)

    def resample(rows):
        values = x[rows]
        sample = (Precomputed(), abs(values[:, None] - values)) if precomputed else (None, values)
        keys = get_sort_keys(sample)
        design = as_design(len(x), clusters[rows] if clustered else None, strata[rows], keys)
        sources = schemes.draw_permutations(KEY, np.arange(4), design)
        weights = schemes.draw_bootstrap_weights(KEY, np.arange(4), design, float)
        signs = schemes.draw_signs(KEY, design.clusters, 4, float).T
        D = abs(values[:, None] - values)
        permuted = [(D * D[s][:, s]).sum() for s in sources]
        return [*permuted, *((w @ D * w).sum(1).round(9).tolist() for w in (weights, signs))]

    assert resample(np.arange(len(x))) == resample(np.random.default_rng(seed).permutation(len(x)))


def test_cluster_names_do_not_matter():
    _, clusters, _ = make_labels(0)
    x = np.random.default_rng(0).normal(size=len(clusters))
    first, second = (as_design(len(x), c, None, [x]) for c in (clusters, clusters.astype(str)))
    assert (first.clusters == second.clusters).all()


def test_bootstrap_variance_is_unbiased_in_small_strata():
    x = np.random.default_rng(0).normal(size=20)
    design = as_design(20, strata=np.arange(20) // 2)
    totals = schemes.draw_bootstrap_weights(KEY, np.arange(20000), design, float) @ x
    assert totals.mean() == pytest.approx(x.sum(), abs=0.1)
    assert totals.var() == pytest.approx(2 * x.reshape(10, 2).var(1, ddof=1).sum(), rel=0.05)


def test_signs_are_balanced_and_independent():
    signs = schemes.draw_signs(KEY, np.arange(30), 4001, float)
    assert abs(signs @ signs.T / 4001 - np.eye(30)).max() < 0.07


def test_traced_draws_equal_eager_draws():
    x, clusters, strata = make_labels(1, nested=False)

    def draw(x):
        design = as_design(len(x), clusters, strata, get_sort_keys((None, x)))
        return (
            schemes.draw_permutations(KEY, np.arange(3), design),
            schemes.draw_permutations(KEY, np.arange(3), as_design(len(x), None, x, [x])),
            schemes.draw_bootstrap_weights(KEY, np.arange(3), design, np.float32),
            schemes.draw_signs(KEY, design.clusters, 40, np.float32),
        )

    for traced, eager in zip(jax.jit(draw)(x), draw(x), strict=True):
        np.testing.assert_allclose(traced, eager, rtol=1e-6)


def test_bad_labels():
    with pytest.raises(ValueError, match="clusters has 3 distinct labels, and at least 8"):
        as_design(30, np.arange(30) % 3)
    with pytest.raises(ValueError, match=r"strata has shape \(4,\), but there are 30"):
        as_design(30, strata=range(4))
    with pytest.raises(ValueError, match=r"clusters\[1\] is missing"):
        as_design(2, ["a", None])
    with pytest.raises(ValueError, match="stratum of sample 2 has one row"):
        schemes.require_bootstrap_strata(as_design(3, strata=list("aab")))
