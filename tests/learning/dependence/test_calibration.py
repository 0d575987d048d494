"""A small version of the studies of size and coverage, enough to catch a gross fault."""

import numpy as np
import pytest
from scipy.stats import binom

from geojax.learning import conditional_independence_test
from studies import calibration, coverage

SETS = 150
MOST_REJECTIONS = binom.ppf(0.999, SETS, 0.05)


@pytest.mark.parametrize(
    "name", ["linear, noise 0.1", "20 integer sites", "20 clusters of 10, between"]
)
def test_true_nulls_are_rarely_rejected(name):
    row = calibration.count_rejections("default", name, 0, 60)
    assert row["refused"] == 0
    assert max(row["global"], row["family_wise"]) <= binom.ppf(0.999, 60, 0.05)


def test_the_study_runs_the_public_test():
    data = calibration.CASES["60 clusters of 4, within"](np.random.default_rng(0))
    test = conditional_independence_test(**data, key=3, n_resamples=99)
    assert calibration.run_default(data, 3, True) == (test.pvalue, test.adjusted_pvalues.min())


def test_the_bootstrap_fails_where_the_default_holds():
    assert calibration.count_rejections("bootstrap", "linear, noise 0.1", 0, 5)["global"] == 5


def test_five_covariates_leave_most_of_the_power():
    assert calibration.count_rejections("default", "5 covariates, 0.25 e1", 0, 40)["global"] >= 28


def test_the_band_covers_a_varying_correlation():
    _, covered, half_width = coverage.compute_row("ρ = 0.8 sin z, z uniform", SETS)
    assert np.round(SETS * (1 - covered)) <= MOST_REJECTIONS
    assert half_width < 0.25
