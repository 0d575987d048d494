"""Squared cross-covariances of residual features, and their null as quadratic forms in signs.

With features a and b, a statistic is ``|a' b|²``. Each cluster contributes one term to ``a' b``,
and a resample multiplies each term by a random sign (a wild bootstrap). The sum of the terms' own
squares is subtracted from the statistic and from every resample, which makes their mean zero.
"""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, xp
from geojax._core.batching import map_chunks
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    ClusterRuns,
    Projection,
    divide_or_zero,
    split_runs,
    sum_squares,
)

_MAX_CHUNK_ELEMENTS = 2**22
# Minus the log of the normal upper tail is about 0.416 z² + 0.717 z + log 2 (Lin, 1989).
_TAIL_SQUARE, _TAIL_SLOPE = 0.416, 0.717


class Forms(NamedTuple):
    """k statistics over G clusters, each in units of its null standard deviation.

    Attributes
    ----------
    observed : (k,)
    terms : (k, G, q), whose Gram matrices, less their diagonals, are the quadratic forms
    df : (k,) degrees of freedom of the chi-squared distribution with the same skewness
    """

    observed: Array
    terms: Array
    df: Array

    def compute_matrices(self) -> Array:
        """Return the quadratic forms, shape (k, G, G)."""
        return (self.terms @ self.terms.mT) * (1 - np.eye(self.terms.shape[1], dtype=np.int8))

    def resample(self, signs: Array) -> Array:
        """Return the observed values and then those under (B, G) `signs`, shape (1 + B, k)."""
        k, count, width = self.terms.shape
        is_wide = width > count
        matrices = self.terms @ self.terms.mT if is_wide else self.terms
        stacked = matrices.swapaxes(0, 1).reshape(count, -1)

        def evaluate(signs: Array) -> Array:
            signs = signs.astype(stacked.dtype)
            products = (signs @ stacked).reshape(len(signs), k, -1)
            if is_wide:
                return xp.einsum("bkg,bg->bk", products, signs)
            return xp.einsum("bkq,bkq->bk", products, products)

        values = map_chunks(evaluate, signs, _MAX_CHUNK_ELEMENTS / max(stacked.shape))
        means = xp.einsum("kgq,kgq->k", self.terms, self.terms)
        return xp.concatenate([self.observed[None], values - means])


def convert_to_scores(values: Array, df: Array) -> Array:
    """Map standardised chi-squared values to about minus the log of their p-values.

    The map is monotone (Wilson and Hilferty's cube root), so its error costs power only.
    """
    variance = 2 / (9 * df)
    z = (xp.cbrt(1 + 3 * variance**0.5 * values) - 1 + variance) / variance**0.5
    return z * (_TAIL_SQUARE * xp.abs(z) + _TAIL_SLOPE)


def convert_from_normal(z: Array, df: Array) -> Array:
    """Map standard normal values to standardised chi-squared ones (Wilson and Hilferty)."""
    variance = 2 / (9 * df)
    return ((z * variance**0.5 + 1 - variance) ** 3 - 1) / (3 * variance**0.5)


def convert_from_score(score: Array, df: Array) -> Array:
    """Invert `convert_to_scores`."""
    root = (_TAIL_SLOPE**2 + 4 * _TAIL_SQUARE * xp.abs(score)) ** 0.5
    return convert_from_normal(2 * score / (root + _TAIL_SLOPE), df)


def merge_clusters(runs: ClusterRuns) -> ClusterRuns:
    """Join consecutive clusters until about `MAX_SIGN_COUNT` remain, each to get one sign.

    Unions of independent clusters are independent, and the cost of a resample stops growing.
    """
    if sum(count for count, _ in runs) <= calibration.MAX_SIGN_COUNT:
        return runs
    n, merged = sum(count * size for count, size in runs), []
    for count, size in runs:
        factor = -(-n // (calibration.MAX_SIGN_COUNT * size))
        merged += [(count // factor, size * factor), (1, count % factor * size)]
    return tuple((count, size) for count, size in merged if count * size)


def sum_products(a: Array, b: Array, runs: ClusterRuns) -> Array:
    """Return ``a[g].T @ b[g]`` for each cluster g, shape (G, a's columns, b's columns)."""
    pairs = zip(split_runs(a, runs), split_runs(b, runs), strict=True)
    return xp.concatenate([p.mT @ q if p.shape[1] > 1 else p.mT * q for p, q in pairs])


def _compute_variance_inflation(
    a: Array, corrected: Array, projection: Projection, k: int
) -> Array:
    """Return the factor by which sign flips appear to underestimate the variance of k statistics.

    Two rare events that happen never to coincide leave only small products. A variance that is
    fitted as a function of z does not depend on that coincidence.
    """
    squares = sum_squares(corrected, 1)[:, None]
    floor = calibration.MIN_VARIANCE_FRACTION * squares.mean()
    fitted = xp.maximum(squares - projection.project_out(squares), floor)
    sums = ((a * a).T @ xp.hstack([squares, fitted])).reshape(k, -1, 2).sum(axis=1)
    return xp.maximum(divide_or_zero(sums[:, 1], calibration.VARIANCE_SLACK * sums[:, 0]), 1)


def build_forms(
    a: Array,
    b: Array,
    corrected: Array,
    projection: Projection,
    runs: ClusterRuns,
    weights: Array | None = None,
) -> Forms:
    """Build the statistics of residual features `a` and `b`; `corrected` is b after its leverage.

    `weights`, shape (k, m, n), gives k statistics, each a sum over m functions of z. The weighted
    features are projected again, so that the resamples include the noise that the regression
    carries from one region of z to another.
    """
    n, k = len(a), 1 if weights is None else len(weights)
    if weights is not None:
        a = projection.project_out((weights[:, :, None] * a.T).reshape(-1, n).T)
    terms = sum_products(a, corrected, runs)
    terms = terms.reshape(len(terms), k, -1).swapaxes(0, 1)
    diagonals = xp.einsum("kgq,kgq->kg", terms, terms)
    observed = ((a.T @ b) ** 2).reshape(k, -1).sum(axis=1) - diagonals.sum(axis=1)
    observed = observed / _compute_variance_inflation(a, corrected, projection, k)

    traces = diagonals.sum(axis=1)
    terms = divide_or_zero(terms, traces[:, None, None] ** 0.5)
    gram = terms @ terms.mT if terms.shape[2] > terms.shape[1] else terms.mT @ terms
    second, third = (gram * gram).sum(axis=(1, 2)), (gram @ gram * gram).sum(axis=(1, 2))
    variances = 2 * (second - (divide_or_zero(diagonals, traces[:, None]) ** 2).sum(axis=1))
    # If one cluster holds all of a statistic, signs cannot change it, and it is set to zero.
    deviations = xp.where(variances > 100 * np.finfo(a.dtype).eps, xp.abs(variances) ** 0.5, 0)
    return Forms(
        divide_or_zero(observed, traces * deviations),
        divide_or_zero(terms, deviations[:, None, None] ** 0.5),
        xp.maximum(divide_or_zero(second**3, third**2), 1),
    )
