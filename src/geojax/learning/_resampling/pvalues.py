"""The p-value rule that every test shares, and its adjustment for many hypotheses."""

import numpy as np

from geojax._core.backend import Array, is_tracing, xp
from geojax.learning._calibration import CONSTANT_EXPONENT, TIE_EXPONENT


def compute_pvalues(observed: Array, null: Array, scale: Array = 1.0) -> Array:
    """Return (1 + resamples that reach `observed`) / (1 + resamples); large values reject.

    `null` has the resamples on its first axis. A resample within the rounding error of `scale`, the
    size of the terms that were summed, is a tie and counts; so does one that is NaN. A NaN in
    `observed` gives NaN.
    """
    threshold = observed - scale * float(np.finfo(null.dtype).eps) ** TIE_EXPONENT
    if null.ndim == 1 and xp.ndim(threshold) and not is_tracing():
        below = np.searchsorted(np.sort(null), threshold)
    else:
        below = (
            null.reshape(-1, *[1] * xp.ndim(threshold)) if null.ndim == 1 else null
        ) < threshold
        below = below.sum(axis=0)
    pvalues = (1 + len(null) - below) / (1 + len(null))
    return xp.where(xp.isnan(threshold), np.nan, pvalues).astype(null.dtype)


def standardize(values: Array, scale: Array) -> Array:
    """Centre and scale the observed value and its resamples, which share the first axis.

    Treating them alike keeps a test exact. Variation at the rounding of `scale` gives zeros.
    """
    centered = (values - values.mean(axis=0)) / xp.where(scale > 0, scale, 1)
    spread = centered.std(axis=0)
    is_constant = spread <= float(np.finfo(values.dtype).eps) ** CONSTANT_EXPONENT
    return xp.where(is_constant, 0, centered / xp.where(is_constant, 1, spread))


def compute_null_maxima(null: Array) -> Array:
    """Return each resample's largest score, from standardised scores of shape (resamples, m).

    Columns of zeros, which `standardize` gives for a constant statistic, take no part. The maxima
    of several blocks of columns combine with `maximum`.
    """
    return xp.where((null != 0).any(axis=0), null, -np.inf).max(axis=1, initial=-np.inf)


def adjust_max_t(observed: Array, null_maxima: Array, pvalues: Array) -> Array:
    """Return family-wise p-values (single-step max-T) of m scores, none below its own `pvalues`."""
    return xp.maximum(compute_pvalues(observed, null_maxima), pvalues)
