"""The kernel matrices of a stack of features, after regression on an orthonormal basis.

A feature's kernel is minus the distances between its residuals, with the basis projected out on
both sides. For a constant basis that is the doubly centred matrix of distance covariance.
"""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, matmul, xp
from geojax._numerics.elementary import floor_power_of_two
from geojax._numerics.linalg.symmetric import from_vector
from geojax.geometry import Discrete, Euclidean, MetricSpace, SPDLogEuclidean
from geojax.geometry._internal import FlatManifold, SPDMatrices
from geojax.learning._common.chordal import get_test_space
from geojax.learning._common.distances import Distances

_ROUNDING = 2.0**-44  # relative to the terms that cancel; float64 rounds at 2**-52


@backend.jit(compile_seconds=2)
def prepare_features(space: MetricSpace, points: Array) -> Array:
    """Convert (F, n, *shape) points to what `compute_kernels` reads: coordinates if it is flat."""
    points = points.astype(np.float64)
    return space.chart(points) if isinstance(space, FlatManifold) else points


def _remove_unit(values: Array) -> Array:
    largest = abs(values).max(axis=(-2, -1), keepdims=True)
    return values / floor_power_of_two(xp.where(largest > 0, largest, 1.0))


def center_distances(matrices: Array, basis: Array) -> Array:
    """Return ``-Q @ M @ Q`` for symmetric matrices M, where ``Q = I - basis @ basis.T``."""
    products = matmul(matrices.reshape(-1, len(basis)), basis).reshape(*matrices.shape[:-1], -1)
    halves = products - matmul(basis, matmul(basis.T, products)) / 2
    stack = xp.broadcast_to(basis, halves.shape)
    left, right = xp.concatenate([stack, halves], -1), xp.concatenate([halves, stack], -1)
    result = matmul(left, right.mT)
    result -= matrices
    return result


def _compute_coordinate_distances(coordinates: Array, basis: Array) -> Array:
    coordinates = _remove_unit(coordinates)
    coordinates = coordinates - coordinates[:, :1]
    residuals = coordinates - matmul(basis, matmul(basis.T, coordinates))
    residuals = residuals * (abs(residuals).max(axis=(1, 2), keepdims=True) > _ROUNDING)
    if residuals.shape[2] == 1:
        return abs(residuals - residuals.mT)
    # Shrinking the norms by their rounding error gives repeated points a distance of exactly 0.
    norms = (1 - _ROUNDING) * (residuals * residuals).sum(axis=2, keepdims=True)
    left = xp.concatenate([residuals, norms, xp.ones_like(norms)], axis=2)
    right = xp.concatenate([-2 * residuals, xp.ones_like(norms), norms], axis=2)
    squares = matmul(left, right.mT)
    if is_tracing():
        return xp.sqrt(xp.maximum(squares, 0))
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def convert_distances_to_kernels(distances: Array, basis: Array) -> Array:
    """Return the kernels of (F, n, n) distance matrices, by regressing their Gram matrices."""
    distances = _remove_unit(distances)
    if basis.shape[1] > 1:
        gram = center_distances(distances * distances, basis)
        halves = xp.diagonal(gram, axis1=1, axis2=2)[:, None] / 2
        squares = halves + halves.mT - gram
        distances = xp.sqrt(xp.where(squares < _ROUNDING, 0, squares))
    return center_distances(distances, basis)


@backend.jit(compile_seconds=3)
def _compute_distances(space: MetricSpace, points: Array) -> Array:
    test_space, rows = get_test_space(space), np.arange(points.shape[1], dtype=np.int32)
    return backend.map_rows(
        lambda X: Distances(test_space.prepare(X), test_space).block(rows, rows), points
    )


def compute_kernels(space: MetricSpace, prepared: Array, basis: Array) -> Array:
    """Return the kernels, shape (F, n, n), of prepared features. Their units are removed."""
    if isinstance(space, FlatManifold):
        return center_distances(_compute_coordinate_distances(prepared, basis), basis)
    if isinstance(space, Discrete):
        distances = (prepared[:, :, None] != prepared[:, None]).astype(np.float64)
    else:
        distances = _compute_distances(space, prepared)
    return convert_distances_to_kernels(distances, basis)


def compute_slopes(space: MetricSpace, prepared: Array, points: Array, contrast: Array) -> Any:
    """Apply a regression's `contrast`, shape (n,), to each feature; None if it has no slope."""
    if isinstance(space, Discrete):
        is_last = prepared == prepared.max(axis=1, keepdims=True)
        is_binary = (is_last | (prepared == prepared.min(axis=1, keepdims=True))).all(axis=1)
        values = (is_last & is_binary[:, None]).astype(prepared.dtype)[..., None]
    elif isinstance(space, Euclidean | SPDLogEuclidean):
        values = prepared
    elif isinstance(space, SPDMatrices):
        values = prepare_features(SPDLogEuclidean(space.shape), points)
    else:
        return None
    slopes = matmul(contrast, values - values[:, :1])
    if isinstance(space, SPDMatrices):
        return from_vector(slopes)
    return slopes[:, 0] if slopes.shape[1] == 1 else slopes
