"""The p-value rule."""

import numpy as np

from geojax.learning._resampling.pvalues import (
    adjust_max_t,
    compute_null_maxima,
    compute_pvalues,
    standardize,
)


def test_ties_within_rounding_and_nan_resamples_count():
    assert compute_pvalues(0.1 + 0.2, np.array([0.3, 0.0, np.nan])) == 0.75


def test_nan_statistic_gives_nan():
    pvalues = compute_pvalues(np.array([np.nan, 1, 9]), np.arange(3.0))
    np.testing.assert_array_equal(pvalues, [np.nan, 0.75, 0.25])
    scores = standardize(np.array([np.nan, 1, 2]), 1.0)
    assert np.isnan(compute_pvalues(scores[0], scores[1:]))


def test_max_t_equals_its_definition():
    values = np.random.default_rng(0).normal(size=(200, 5)) * [1, 10, 100, 1e-3, 0]
    scores = standardize(values, abs(values).max(0))
    raw = compute_pvalues(scores[0], scores[1:])
    adjusted = adjust_max_t(scores[0], compute_null_maxima(scores[1:]), raw)
    z = (values[:, :4] - values[:, :4].mean(0)) / values[:, :4].std(0)
    np.testing.assert_allclose(adjusted, [*(z.max(1)[:, None] >= z[0]).mean(0), 1])
