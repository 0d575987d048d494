"""Small permutation p-values of statistics ``|a' b|²``, where a and b are features of the rows.

The leading principal components of a and b are permuted, which keeps the steps and the heavy tail
that rare classes and outliers give the null. The many small products beyond them add up to nearly a
chi-squared variable, which is drawn instead.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geojax._core.backend import (
    Array,
    convert_if_concrete,
    is_traced,
    stop_gradient,
    sum_segments,
    xp,
)
from geojax._core.random import draw_uniform, fold_in, split_key
from geojax.learning._calibration import (
    MAX_PERMUTED_PRODUCTS,
    MAX_TAIL_RESAMPLES,
    MIN_TAIL_RESAMPLES,
)
from geojax.learning._resampling.cyclic_features import (
    Cycles,
    arrange_cycles,
    compute_feature_spectra,
    compute_shifted_products,
)
from geojax.learning._resampling.design import Design
from geojax.learning._resampling.schemes import draw_permutations
from geojax.learning.dependence._conditioning.design import compute_principal_axes, divide_or_zero
from geojax.learning.dependence._statistics import tail
from geojax.learning.dependence._statistics.residual_forms import convert_from_normal
from geojax.learning.dependence._statistics.residual_statistics import split_ranks

_MAX_ARRANGED_ROWS = 2**20  # of all the permutations of one variable that are held at once
_MAX_CYCLE_PRODUCTS = 2**30  # resamples times cycles; it binds only if the strata are small
_MIN_BATCH_RESAMPLES = 2**13


class TailPlan(NamedTuple):
    """A batch crosses `a_count` permutations of a with `b_count` of b, under every shift."""

    design: Design
    cycles: Cycles
    a_count: int
    b_count: int
    max_batches: int


def plan_feature_tail(design: Design) -> TailPlan | None:
    """Plan for a design without clusters; None if thousands of small strata make that too slow."""
    n, cycles = len(design.order), arrange_cycles(design, tail.BATCH_RESAMPLES)
    length, max_count = len(cycles.rows), max(1, _MAX_ARRANGED_ROWS // n)
    coset_count = tail.BATCH_RESAMPLES / length
    b_count = min(math.ceil(3 * coset_count**0.5), math.ceil(coset_count), max_count)
    a_count = min(math.ceil(coset_count / b_count), max_count)
    size, total = length * a_count * b_count, _MAX_CYCLE_PRODUCTS * length // n
    if size < _MIN_BATCH_RESAMPLES or total < MIN_TAIL_RESAMPLES:
        return None
    return TailPlan(design, cycles, a_count, b_count, -(-min(total, MAX_TAIL_RESAMPLES) // size))


class _Statistic(NamedTuple):
    """Leading features, shape (n, r), and the variances of the products that they leave out."""

    a: Array
    b: Array
    other_variances: Array

    def draw_others(self, normal: Array) -> Array:
        """Map standard `normal` draws to the other products' sum of squares."""
        mean = self.other_variances.sum()
        second, third = ((divide_or_zero(self.other_variances, mean) ** k).sum() for k in (2, 3))
        df = xp.maximum(divide_or_zero(second**3, third**2), 1)
        return mean * (1 + (2 * second) ** 0.5 * convert_from_normal(normal, df))


def _truncate_features(a: Array, b: Array, design: Design) -> _Statistic:
    a, b = (convert_if_concrete(F) for F in stop_gradient((a, b)))
    a, b = (F @ compute_principal_axes(F)[1] for F in (a, b))
    count = len(a) if is_traced(design.strata) else int(design.strata.max()) + 1
    rows = [xp.ones_like(a[:, 0]), *(a * a).T, *(b * b).T]
    sizes, a_sums, b_sums = xp.split(sum_segments(rows, design.strata, count), [1, 1 + a.shape[1]])
    variances = a_sums @ divide_or_zero(b_sums, sizes - 1).T
    i, j = split_ranks(a.shape[1], b.shape[1], MAX_PERMUTED_PRODUCTS)
    return _Statistic(
        a[:, :i], b[:, :j], xp.concatenate([variances[i:].ravel(), variances[:i, j:].ravel()])
    )


def count_feature_tail(
    key: Array,
    pairs: list[tuple[Array, Array]],
    plan: TailPlan,
    compute_score: Callable[[Array], Array],
    observed: Array,
    is_needed: Array,
) -> Array:
    """Estimate the probability that a permutation's score reaches `observed`.

    The features in `pairs` are centred within the strata of the `plan`'s design.
    `compute_score` maps their statistics, shape (resamples, len(pairs)), to shape (resamples,).
    """
    design, cycles, a_count, b_count, max_batches = plan
    keys, length = split_key(tail.derive_tail_key(key), 3), len(cycles.rows)
    statistics = [_truncate_features(a, b, design) for a, b in pairs]
    b_sources = draw_permutations(keys[0], np.arange(b_count), design)
    targets = [compute_feature_spectra(s.b, cycles, b_sources) for s in statistics]

    def draw_batch(index: Array) -> Array:
        sources = draw_permutations(keys[1], index * a_count + xp.arange(a_count), design)
        shape = 2, len(pairs), length * a_count * b_count
        uniform = draw_uniform(fold_in(keys[2], index), shape, statistics[0].a.dtype)
        # Box and Muller's transform spares a first call the import of SciPy's inverse.
        normal = xp.sqrt(-2 * xp.log1p(-uniform[0])) * xp.cos(2 * np.pi * uniform[1])
        sums = []
        for statistic, target, draws in zip(statistics, targets, normal, strict=True):
            spectra = compute_feature_spectra(statistic.a, cycles, sources)
            products = compute_shifted_products(spectra, target, length)
            products = products.reshape(length * a_count, statistic.a.shape[1], b_count, -1)
            squares = xp.einsum("sibj,sibj->sb", products, products)
            sums.append(squares.ravel() + statistic.draw_others(draws))
        return compute_score(xp.stack(sums, axis=1))

    with np.errstate(all="ignore"):
        return tail.count_tail(draw_batch, max_batches, stop_gradient(observed), is_needed)
