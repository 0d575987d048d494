"""Generalised Procrustes analysis, with and without scaling."""

from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.precision import precise
from geojax._numerics.linalg.svd import svd
from geojax.geometry import centroid_size
from geojax.morphometrics._inputs import as_specimens

_MEAN_TOLERANCE = 1e-13  # on the change of the mean in one iteration, relative to its size
_MAX_ITERATIONS = 10_000


def normalize_landmarks(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return float64 preshapes, centroids and sizes, with ``X = preshapes * sizes + centroids``."""
    X = X.astype(np.float64)
    centroids = X.mean(axis=-2, keepdims=True)
    sizes = np.asarray(centroid_size(X))[..., None, None]
    return (X - centroids) / sizes, centroids, sizes


def solve_rotations(X: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the rotations R about the origin that bring ``X @ R`` closest to `reference`."""
    U, _, V = svd(X.mT @ reference, proper=True)
    return U @ V.mT


def superimpose_specimens(X: np.ndarray, cost_tolerance: float = 0.0) -> np.ndarray:
    """Rotate centred specimens to their arithmetic mean, starting from the orientation of X[0].

    It stops early if the residual sum of squares changes by less than `cost_tolerance`.
    """
    mean = X[0]
    for _ in range(_MAX_ITERATIONS):
        aligned = X @ solve_rotations(X, mean)
        previous, mean = mean, aligned.mean(axis=0)
        cost_change = len(X) * abs(np.sum(mean**2 - previous**2))
        mean_change = np.linalg.norm(mean - previous)
        if cost_change < cost_tolerance or mean_change <= _MEAN_TOLERANCE * np.linalg.norm(mean):
            return aligned
    raise RuntimeError(
        f"The Procrustes mean did not converge in {_MAX_ITERATIONS:,} iterations. Check that all "
        "specimens list their landmarks in one order; geojax.learning.detect_outliers can help."
    )


def compute_tangent_coordinates(X: np.ndarray, cost_tolerance: float = 0.0) -> np.ndarray:
    """Superimpose checked specimens and project them on the tangent plane at the unit-size mean."""
    aligned = superimpose_specimens(normalize_landmarks(X)[0], cost_tolerance)
    mean = aligned.mean(axis=0)
    mean /= np.linalg.norm(mean)
    return aligned + (1 - np.tensordot(aligned, mean))[:, None, None] * mean


@precise
def compute_procrustes_coordinates(X: Any) -> Array:
    """Return the shape coordinates of a generalised Procrustes analysis.

    Specimens are centred, scaled to unit size, rotated to their mean without reflection, and
    projected orthogonally on the tangent plane at that mean. These are the coordinates of
    geomorph's ``gpagen(A, PrinAxes = FALSE)``, for methods that need a linear space.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)

    Returns
    -------
    array, of the shape of X

    Examples
    --------
    >>> triangles = [[[0, 0], [2, 0], [1, 3]], [[5, 5], [5, 9], [-1, 7]]]
    >>> coordinates = compute_procrustes_coordinates(triangles)
    >>> bool(abs(coordinates[0] - coordinates[1]).max() < 1e-12)
    True
    """
    X = as_specimens(X, "X")
    return compute_tangent_coordinates(X).astype(X.dtype)


@precise
def compute_size_and_shape_coordinates(X: Any) -> Array:
    """Remove position and rotation from specimens, and keep their size.

    The rotations minimise the sum of squared distances to the mean, in the unit of `X`. Analyse
    the flattened result in `Euclidean` space.

    Parameters
    ----------
    X : array_like, shape (n, k, 2) or (n, k, 3)
        All specimens must be in one unit.

    Returns
    -------
    array, of the shape of X

    Examples
    --------
    >>> triangles = [[[0, 0], [2, 0], [1, 3]], [[5, 5], [5, 9], [-1, 7]]]
    >>> (compute_size_and_shape_coordinates(triangles)[1].round(6) + 0).tolist()
    [[-2.0, -2.0], [2.0, -2.0], [0.0, 4.0]]
    """
    X = as_specimens(X, "X")
    preshapes, _, sizes = normalize_landmarks(X)
    aligned = superimpose_specimens(preshapes * (sizes / sizes.max()))
    return (aligned * sizes.max()).astype(X.dtype)
