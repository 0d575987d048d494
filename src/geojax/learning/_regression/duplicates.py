"""Detection of repeated measurements, which cross-validation must leave out together."""

import numpy as np

from geojax._core.backend import Array, stop_gradient, xp

_MAX_REPEAT_COUNT = 32
_MIN_GROUP_COUNT = 8
_CHANCE_RATE = 0.1  # the share of independent rows that show a gap
_TRIGGER_STANDARD_ERRORS = 4
_MIN_GAP_RATIO = 2.0
_TIE_RATIO = 1e-3  # of the distance to the last neighbour examined


def estimate_duplicate_radius(squares: Array) -> Array:
    """Return the distance below which rows are repeats of each other, or 0 if there are none.

    `squares` holds the (m, n) squared distances from some rows to all, themselves included. In a
    d-dimensional independent sample, ``k d log(r[k + 1] / r[k])`` of a row's sorted distances r is
    standard exponential. Repeats make it large at the same scale in many rows.
    """
    m, n = squares.shape
    count = min(_MAX_REPEAT_COUNT, n // _MIN_GROUP_COUNT + 1)
    if count < 2:
        return xp.zeros((), squares.dtype)
    nearest = xp.partition(stop_gradient(squares), count, axis=1)[:, : count + 1]
    r = xp.sqrt(xp.maximum(xp.sort(nearest, axis=1)[:, 1:], 0))
    r = xp.maximum(r, _TIE_RATIO / count * r[:, -1:] + xp.finfo(r.dtype).tiny ** 0.5)
    half = count // 2
    growth = xp.median(xp.log(r[:, -1] / r[:, half - 1]))
    dimension = xp.maximum(np.log(count / half).item() / xp.maximum(growth, 0.01), 1)
    k, log_gaps = xp.arange(1, count, dtype=r.dtype), xp.log(r[:, 1:] / r[:, :-1])
    is_gap = k * dimension * log_gaps > xp.log(k * (k + 1) / _CHANCE_RATE)
    is_gap = is_gap & (log_gaps > np.log(_MIN_GAP_RATIO))
    has_gap = is_gap.any(axis=1)
    # Mutual neighbours show a gap together, which doubles the variance of the share.
    standard_error = (2 * _CHANCE_RATE * (1 - _CHANCE_RATE) / m) ** 0.5
    has_repeats = has_gap.mean() > _CHANCE_RATE + _TRIGGER_STANDARD_ERRORS * standard_error
    index = xp.where(is_gap, k * log_gaps, 0).argmax(axis=1)[:, None]
    inner, outer = (
        _compute_masked_quantile(xp.take_along_axis(r, index + i, axis=1)[:, 0], has_gap, level)
        for i, level in enumerate((0.75, 0.5))
    )
    return xp.where(has_repeats, xp.sqrt(inner) * xp.sqrt(outer), 0)


def _compute_masked_quantile(values: Array, mask: Array, level: float) -> Array:
    return xp.sort(xp.where(mask, values, xp.inf))[(level * mask.sum()).astype(np.int32)]
