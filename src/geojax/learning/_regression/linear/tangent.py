"""Tangent coordinates at the Fréchet mean, and how far curvature distorts them."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array
from geojax.geometry import Manifold
from geojax.geometry._internal import FlatManifold, compute_pairwise_distances
from geojax.learning._location.mean import compute_converged_mean

_MIN_REFERENCE_COUNT = 16
_TARGET_PAIR_COUNT = 4096
_MIN_RELATIVE_DISTANCE = 1e-3  # closer pairs may be duplicates, whose ratio is rounding error


@dataclasses.dataclass(frozen=True)
class TangentSample:
    """A sample in the tangent space of its mean."""

    mean: np.ndarray
    coordinates: np.ndarray
    """Orthonormal, float64, shape (n, dim)."""
    distortion: float
    """The root mean square of the relative error of distances between the coordinates."""
    hessian_traces: np.ndarray
    """For each sample, how fast its logarithm moves against the base point; 1 without curvature.

    An error in the estimated mean shifts widely spread samples by another amount than concentrated
    ones. A test that ignored this would understate the variance of their difference.
    """


_compute_logarithms = backend.jit(lambda M, p, X: M.log_coordinates(p, X))


def compute_centered_logarithms(M: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of a checked sample, and the coordinates of the logarithms there."""
    mean = np.asarray(compute_converged_mean(M, X).point)
    coordinates = np.asarray(_compute_logarithms(M, mean, X))
    return mean, coordinates - coordinates.mean(axis=0)


def compute_tangent_sample(M: Manifold, X: Array) -> TangentSample:
    """Map a checked sample to the tangent space of its mean."""
    X, n = np.asarray(X, float), len(X)
    mean, coordinates = compute_centered_logarithms(M, X)
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    if isinstance(M, FlatManifold) or not squares.any():
        return TangentSample(mean, coordinates, 0.0, np.ones(n))
    # Quantiles of the distance from the mean select the same references in any row order.
    count = min(n, max(_MIN_REFERENCE_COUNT, _TARGET_PAIR_COUNT // n))
    references = np.argsort(squares)[((np.arange(count) + 0.5) * n / count).astype(int)]
    exact = np.asarray(compute_pairwise_distances(M, X, X[references]))
    flat = squares[:, None] + squares[references] - 2 * coordinates @ coordinates[references].T
    # To second order, the excess over the flat squared distance to y is y' (Hessian - I) y.
    traces = 1 + np.mean(exact**2 - flat, axis=1) / max(squares[references].mean(), squares.mean())
    flat = np.sqrt(np.maximum(flat, 0))
    is_distinct = flat > _MIN_RELATIVE_DISTANCE * squares.mean() ** 0.5
    errors = 2 * (flat - exact)[is_distinct] / (flat + exact)[is_distinct]
    return TangentSample(mean, coordinates, float(np.mean(errors**2) ** 0.5), traces)
