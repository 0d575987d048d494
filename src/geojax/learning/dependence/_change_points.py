"""Where a correlation curve changes level."""

from typing import Any

import numpy as np

from geojax._core.inputs import as_count
from geojax.learning.dependence._correlation import Located

_MIN_SEGMENT_LENGTH = 2


def change_points(curve: Any, *, n_changes: int = 1) -> np.ndarray:
    """Find the values of a covariate at which the local distance correlation changes level.

    This is the least-squares fit of a step function to the bias-corrected correlation at the
    supported locations. It locates changes; it does not test that there are any.

    Parameters
    ----------
    curve : LocalCorrelation, CorrelationBand or ConditionalTest
        Along one numeric column of z.
    n_changes : int

    Returns
    -------
    numpy.ndarray, shape (n_changes,)
        In increasing order, each midway between two locations.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.learning import local_distance_correlation
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 400))
    >>> curve = local_distance_correlation(x, np.where(z > 0.5, x, noise), z)
    >>> bool(abs(change_points(curve)[0] - 0.5) < 0.2)
    True
    """
    n_changes = as_count(n_changes, "n_changes")
    curve = getattr(curve, "curve", curve)
    if not isinstance(curve, Located):
        raise TypeError(
            f"curve must come from a local or conditional method, not {type(curve).__name__}."
        )
    if np.ndim(curve.locations) != 1 or any(len(set(v or ())) > 1 for _, v in curve.labels):
        raise ValueError("curve must run along one numeric column of z. Name that column in along.")
    squares = curve.estimate if hasattr(curve, "estimate") else curve.corrected_correlation_squared  # type: ignore[attr-defined]
    supported = np.asarray(curve.supported)
    at, first = np.unique(np.asarray(curve.locations)[supported], return_index=True)
    if len(at) < _MIN_SEGMENT_LENGTH * (n_changes + 1):
        raise ValueError(
            f"curve has {len(at)} supported locations, too few for n_changes={n_changes}. "
            "Pass more locations in at, or look for fewer changes."
        )
    signal = np.sqrt(np.maximum(np.asarray(squares)[supported][first], 0))
    starts = _find_segment_starts(signal.astype(float), n_changes)
    return (at[starts - 1] + at[starts]) / 2


def _find_segment_starts(signal: np.ndarray, n_changes: int) -> np.ndarray:
    """Return where all segments but the first begin, by dynamic programming.

    Least squares maximises the sum over segments of their squared total divided by their length.
    """
    totals, size = np.append(0, np.cumsum(signal - signal.mean())), len(signal) + 1
    scores = np.full((n_changes + 2, size), -np.inf)  # by number of segments, and their end
    scores[0, 0], best_starts = 0, np.zeros(scores.shape, int)
    for end in range(_MIN_SEGMENT_LENGTH, size):
        starts = np.arange(end - _MIN_SEGMENT_LENGTH + 1)
        candidates = scores[:-1, starts] + (totals[end] - totals[starts]) ** 2 / (end - starts)
        scores[1:, end], best_starts[1:, end] = candidates.max(axis=1), candidates.argmax(axis=1)
    boundaries = [size - 1]
    for count in range(n_changes + 1, 1, -1):
        boundaries.append(best_starts[count, boundaries[-1]])
    return np.array(boundaries[:0:-1])
