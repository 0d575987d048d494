"""A lower bound on p-values whose variance estimate rests on few samples or clusters.

A few signs cannot reproduce the error of such an estimate, so resampling alone rejects too often
if the more variable group has 3 or 4 samples. Satterthwaite's F approximation accounts for it.
"""

import numpy as np

from geojax.learning._calibration import (
    DEGREES_OF_FREEDOM_MARGIN,
    MAX_DIMENSION_UNITS,
)
from geojax.learning._regression.linear.inner_products import InnerProducts, sum_within
from geojax.learning._regression.linear.sandwich import Sandwich

_MAX_DIMENSION = 1e4
_MIN_RELATIVE_VARIANCE = 1e-9


def compute_f_pvalue(statistic: float, rank: int, df: float, dimension: float) -> float:
    """Return the upper tail of F, with both degrees of freedom multiplied by `dimension`."""
    from scipy.special import fdtrc

    return float(fdtrc(rank * dimension, (df - DEGREES_OF_FREEDOM_MARGIN) * dimension, statistic))


def estimate_dimension(
    residuals: InnerProducts,
    basis: np.ndarray,
    sandwich: Sandwich,
    units: np.ndarray,
    order: np.ndarray,
) -> float:
    """Estimate the effective dimension of the noise that a hypothesis is tested against.

    Each unit contributes one combination of its residuals, along the hypothesis: a sum for a term
    between clusters, a difference for one within them. Independent vectors in d dimensions have a
    mean squared cosine of 1 / d, to which the fit adds a known amount.
    """
    ranks = np.argsort(order)
    weights = sandwich.multiply(np.sqrt(1.0 + ranks)[:, None])[:, 0]
    labels = np.unique(units)
    rows = np.flatnonzero(np.isin(units, labels[:: -(-len(labels) // MAX_DIMENSION_UNITS)]))
    groups, weights = np.unique(units[rows], return_inverse=True)[1], weights[rows]
    observed = residuals.combine_rows(rows, weights, groups)
    loadings = sum_within(weights[:, None] * basis[rows], groups)
    expected = np.diag(np.bincount(groups, weights**2)) - loadings @ loadings.T
    is_valid = np.all(
        [G.diagonal() > _MIN_RELATIVE_VARIANCE * G.diagonal().max() for G in (observed, expected)],
        axis=0,
    )
    if (count := is_valid.sum()) < 2:
        return 1.0

    def compute_mean_squared_cosine(G: np.ndarray) -> float:
        G = G[is_valid][:, is_valid]
        lengths = np.sqrt(G.diagonal())
        return (np.sum((G / lengths / lengths[:, None]) ** 2) - count) / (count**2 - count)

    total, induced = map(compute_mean_squared_cosine, (observed, expected))
    return max(1.0, (1 - induced) / max(total - induced, 1 / _MAX_DIMENSION))
