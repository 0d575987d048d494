"""Approximate p-values from 999 resamples, against a plain count of ten million resamples.

For each null, the statistic is set to the quantiles of the plain resamples, and approximated with
each of several keys. A cell gives the smallest and the largest ratio to the counted p-value.
"""

import numpy as np

from geojax._core.backend import force_backend
from geojax._core.random import as_key
from geojax.geometry import Euclidean
from geojax.learning._resampling.design import as_design
from geojax.learning.dependence._statistics import tail
from geojax.learning.dependence._statistics.feature_kernels import compute_kernels
from studies import runner

SAMPLE_COUNT = 50
BATCH_SIZE, BATCH_COUNT = 10_000, 1000
LEVELS = 1e-2, 1e-3, 1e-4, 1e-5
VARIABLES = {
    "normal": lambda rng: rng.normal(size=(SAMPLE_COUNT, 1)),
    "6-D normal": lambda rng: rng.normal(size=(SAMPLE_COUNT, 6)),
    "log-normal": lambda rng: rng.lognormal(size=(SAMPLE_COUNT, 1)),
    "5 carriers": lambda rng: rng.permutation(SAMPLE_COUNT)[:, None] < 5,
    "7 cases": lambda rng: rng.permutation(SAMPLE_COUNT)[:, None] < 7,
}
CASES = {
    f"{scheme}: {x} against {y}": (scheme, x, y)
    for scheme, x, y in [
        ("signs", "6-D normal", "normal"),
        ("signs", "log-normal", "log-normal"),
        ("signs", "5 carriers", "log-normal"),
        ("permutations", "6-D normal", "normal"),
        ("permutations", "log-normal", "log-normal"),
        ("permutations", "5 carriers", "log-normal"),
        ("permutations", "5 carriers", "7 cases"),
        ("two strata", "log-normal", "log-normal"),
    ]
}


def draw_resamples(rng, scheme, y):
    """Draw a batch of resampled copies of y with NumPy alone."""
    if scheme == "signs":
        return y * (2 * rng.integers(2, size=(BATCH_SIZE, len(y)), dtype=np.int8) - 1)
    strata = np.tile(y, (BATCH_SIZE, 1)).reshape(BATCH_SIZE, 1 + (scheme == "two strata"), -1)
    return rng.permuted(strata, axis=2).reshape(BATCH_SIZE, -1)


@force_backend("numpy")
def compute_row(name, key_count):
    scheme, *variables = CASES[name]
    _, rng = next(runner.draw_data_sets(name, lambda rng: rng, [0]))
    x, y = (VARIABLES[variable](rng).astype(float) for variable in variables)
    constant = np.full((SAMPLE_COUNT, 1), SAMPLE_COUNT**-0.5)
    a, y = compute_kernels(Euclidean(x.shape[1]), x[None], constant)[0], y[:, 0] - y.mean()
    null = np.empty((BATCH_COUNT, BATCH_SIZE))
    for row in null:
        resamples = draw_resamples(rng, scheme, y)
        row[:] = np.einsum("bi,bi->b", resamples @ a, resamples)
    ordered, cells = np.sort(null, axis=None), []
    strata = np.arange(SAMPLE_COUNT) * (1 + (scheme == "two strata")) // SAMPLE_COUNT
    design, b = as_design(SAMPLE_COUNT, None, strata), np.outer(y, y)
    for level in LEVELS:
        observed = ordered[-round(level * null.size)]
        threshold, ratios = observed * (1 - 1e-10), []
        expected = 1 - np.searchsorted(ordered, threshold) / null.size
        for index in range(key_count):
            key, pvalue = as_key(index), (1 + (null[index, :999] >= threshold).sum()) / 1000
            if scheme == "signs":
                pvalue = tail.approximate_sign_flip_pvalue(
                    key, (a * b)[None], observed, pvalue, 999
                )
            elif tail.needs_tail_count(pvalue, 999):
                prepared = tail.prepare_permutation_tail(key, b, design)
                pvalue = tail.count_permutation_tail(a, prepared, observed, True)
            ratios.append(pvalue / expected)
        cells.append(f"{min(ratios):.2f} to {max(ratios):.2f}")
    return cells


if __name__ == "__main__":
    options = runner.build_parser(__doc__, 10).parse_args()
    runner.print_table(["Null", *map("{:g}".format, LEVELS)], compute_row, CASES, options)
