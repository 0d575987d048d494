"""Euclidean coordinates for a sample of any space, on which a regression can act."""

import numpy as np

from geojax._core.backend import (
    Array,
    canonicalize_dtype,
    convert_if_concrete,
    is_traced,
    stop_gradient,
    xp,
)
from geojax.geometry import Discrete, Euclidean, MetricSpace, Precomputed
from geojax.geometry._internal import FlatManifold, compute_pairwise_distances, to_chart
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import divide_or_zero, get_rank_tolerance
from geojax.learning.dependence._statistics.residual_features import compute_medians


def convert_to_floats(values: Array) -> Array:
    """Return `values` in the widest floating type: float64, except in a 32-bit trace."""
    return xp.asarray(convert_if_concrete(stop_gradient(values))).astype(canonicalize_dtype(float))


def _scale_landmarks(distances: Array, landmarks: Array, width: int) -> Array:
    """Return the leading principal coordinates of landmark rows, extended to all rows.

    This is landmark multidimensional scaling (de Silva and Tenenbaum, 2004), on the positive part
    of the Gram matrix. NaN distances give NaN coordinates.
    """
    largest = distances.max()
    squares = divide_or_zero(distances, largest) ** 2
    gram = (squares - squares[landmarks].mean(axis=0)) / -2
    gram = gram - gram.mean(axis=1, keepdims=True)
    values, vectors = xp.linalg.eigh(gram[landmarks])
    cutoff = xp.maximum(
        -calibration.NEGATIVE_EIGENVALUE_FRACTION * values[0],
        get_rank_tolerance(values) ** 1.5 * values[-1],
    )
    values, vectors = values[::-1][:width], vectors[:, ::-1][:, :width]
    return gram @ divide_or_zero(vectors, xp.where(values > cutoff, values, 0) ** 0.5)


def embed_sample(space: MetricSpace, X: Array, order: Array, max_width: int | None = None) -> Array:
    """Return coordinates, shape (n, r), of the rows of a checked sample in the given `order`.

    They lie within [-1, 1], and r depends only on the space, on n and on the number of labels.
    Distances between them are Euclidean, and so of strong negative type whatever the space's are.
    """
    n = len(X)
    limit = calibration.MAX_COORDINATE_COUNT
    limit = calibration.MAX_LARGE_COORDINATE_COUNT if n > calibration.LARGE_ROW_COUNT else limit
    limit = min(limit, max_width or limit)
    if isinstance(space, Discrete) and not is_traced(X):
        levels, codes = np.unique(np.asarray(X), return_inverse=True)
        if len(levels) <= limit:
            indicators = codes.reshape(n, 1) == np.arange(len(levels) == 2, len(levels))
            return convert_to_floats(xp.take(indicators, order, axis=0))
    is_boolean = isinstance(space, Discrete) and X.dtype == bool and X.ndim == 1
    X = convert_to_floats(X)
    if isinstance(space, FlatManifold):
        space, X = to_chart(space, X)
    if is_boolean or (isinstance(space, Euclidean) and X.size <= n * limit):
        return _normalize_coordinates(xp.take(convert_to_floats(X).reshape(n, -1), order, axis=0))

    dimension = getattr(space, "dim", limit)
    count = max(calibration.MIN_LANDMARK_COUNT, calibration.LANDMARKS_PER_DIMENSION * dimension)
    count = min(n, count, max(2 * limit, calibration.MIN_LANDMARK_COUNT))
    positions = np.arange(count) * n // count
    landmarks = xp.take(order, positions)
    if isinstance(space, Precomputed):
        distances = xp.take(X, landmarks, axis=1)
    else:
        distances = compute_pairwise_distances(space, X, xp.take(X, landmarks, axis=0))
    distances = xp.take(convert_to_floats(distances), order, axis=0)
    return _normalize_coordinates(
        _scale_landmarks(distances, positions, min(limit, count, dimension + 8))
    )


def embed_covariates(space: MetricSpace | None, points: Array, order: Array) -> Array:
    """Return numeric columns for z, with its rows as given. `space` is None if it has them already.

    Concrete columns stay concrete in a trace, so that their ties can be counted.
    """
    if space is None:
        return (
            convert_to_floats(points)
            if is_traced(points)
            else np.asarray(points, canonicalize_dtype(float))
        )
    # Twice the dimension embeds a torus or a sphere; further coordinates are functions of those.
    width = 2 * getattr(space, "dim", calibration.MAX_RADIAL_COVARIATES // 2)
    coordinates = embed_sample(space, points, order, min(width, calibration.MAX_SMOOTH_COVARIATES))
    return coordinates[xp.argsort(order)]


def _normalize_coordinates(coordinates: Array) -> Array:
    """Subtract the median, which keeps the digits of the other rows beside an outlier."""
    shifted = coordinates / 2 - compute_medians(coordinates) / 2
    return divide_or_zero(shifted, xp.abs(shifted).max())
