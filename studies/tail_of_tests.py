"""`approximate_pvalue` of the public tests, against a plain count of ten million resamples.

An effect is added to y until the p-value is near each level. A cell gives the counted p-value, and
the smallest and the largest ratio to it over several keys with 999 resamples.
"""

import functools
import itertools
from unittest import mock

import numpy as np

from geojax._core.backend import force_backend
from geojax.learning import _calibration as calibration
from geojax.learning import conditional_independence_test, independence_test
from studies import runner

LEVELS = 3e-4, 1e-5
BATCH_SIZE = 250_000


def count_batches(level):
    """Return the batches in ten million resamples, or in one million for the higher level."""
    return 40 if level == min(LEVELS) else 4


def run_residual_test(x, y, z, **options):
    return conditional_independence_test(x, y, z, at=(), **options)


def run_permutation_test(x, y, z, **options):
    return conditional_independence_test(x, y, z > 0, at=(), **options)


def run_low_rank_test(x, y, z, **options):
    with mock.patch.object(calibration, "MAX_DENSE_TEST_SIZE", 0):
        return independence_test(x, y, **options)


def count_with_test(run, x, y, z, level):
    """Pool the ordinary p-values of many calls, whose resamples are explicit."""
    tests = (
        run(x, y, z, key=1000 + i, n_resamples=BATCH_SIZE) for i in range(count_batches(level))
    )
    with mock.patch("geojax.learning.dependence._statistics.tail.MAX_TAIL_RESAMPLES", 0):
        return np.mean([test.pvalue * (BATCH_SIZE + 1) - 1 for test in tests]) / BATCH_SIZE


def count_with_numpy(run, x, y, z, level):
    """Count random sets of carriers whose distance covariance with y reaches that of `x`."""
    rng, carriers = np.random.default_rng(0), np.flatnonzero(x)
    means = np.array([abs(y - value).mean() for value in y])

    def compute_statistics(rows):
        distances = sum(abs(a - b) for a, b in itertools.combinations(y[rows], 2))
        return len(rows) * means[rows].sum(axis=0) - distances

    rates = []
    for _ in range(count_batches(level)):
        rows = np.sort(rng.integers(len(y), size=(len(carriers), BATCH_SIZE)), axis=0)
        null = compute_statistics(rows[:, np.diff(rows, axis=0).all(axis=0)])
        rates.append(np.mean(null >= compute_statistics(carriers)))
    return np.mean(rates)


def draw_normal(rng, n):
    return rng.normal(size=n)


def draw_skewed(rng, n):
    return rng.lognormal(size=n)


def draw_carriers(count, rng, n):
    return rng.permutation(n) < count


def make_case(run, n, draw_x, draw_y=draw_skewed, count=count_with_test):
    draw_x = functools.partial(draw_carriers, draw_x) if isinstance(draw_x, int) else draw_x
    return run, n, draw_x, draw_y, count


CASES = {
    "residual: normal, n = 60": make_case(run_residual_test, 60, draw_normal, draw_normal),
    "residual: log-normal, n = 100": make_case(run_residual_test, 100, draw_skewed),
    "residual: 20 carriers in 120": make_case(run_residual_test, 120, 20),
    "permutation: log-normal, n = 50": make_case(run_permutation_test, 50, draw_skewed),
    "permutation: 6 carriers in 50": make_case(run_permutation_test, 50, 6),
    "features: log-normal, n = 50": make_case(run_low_rank_test, 50, draw_skewed),
    "features: 8 carriers in 5,000": make_case(run_low_rank_test, 5000, 8, count=count_with_numpy),
}


def find_effect(compute_pvalue, level):
    """Bisect for the effect at which the p-value crosses `level`."""
    lower, upper = 0.0, 16.0
    for _ in range(11):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if compute_pvalue(middle) > level else (lower, middle)
    return upper


@force_backend("numpy")
def compute_row(name, key_count):
    run, n, draw_x, draw_y, count = CASES[name]
    _, rng = next(runner.draw_data_sets(name, lambda rng: rng, [0]))
    x, noise, z = draw_x(rng, n), draw_y(rng, n), rng.normal(size=n)

    def approximate(effect, key=key_count):
        return run(x, noise + effect * x, z, key=key).approximate_pvalue

    cells = []
    for level in LEVELS:
        effect = find_effect(approximate, level)
        expected = count(run, x, noise + effect * x, z, level)
        ratios = [approximate(effect, key) / expected for key in range(key_count)]
        cells += [f"{expected:.1e}", f"{min(ratios):.2f} to {max(ratios):.2f}"]
    return cells


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 6).parse_args()
    runner.print_table(["Test", *["Counted", "Ratio"] * len(LEVELS)], compute_row, CASES, options)
