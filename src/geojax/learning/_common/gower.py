"""Gower's inner products of a distance matrix, and their principal coordinates."""

import math
from typing import Any

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.jobs import require_memory
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.lapack import call_lapack
from geojax.geometry import Precomputed
from geojax.geometry._internal import compute_pairwise_distances

_EIGENVALUE_TOLERANCE = 4  # in units of sqrt(n) × epsilon × the largest absolute eigenvalue


def _center_in_place(matrix: Array) -> Array:
    """Return ``-J matrix J / 2``. On NumPy this overwrites `matrix`, to allocate nothing."""
    offsets = matrix.mean(axis=1)
    offsets = offsets - offsets.mean() / 2
    matrix -= offsets
    matrix -= offsets[:, None]
    matrix *= -0.5
    return matrix


@backend.jit(compile_seconds=math.inf)
def center_squared_distances(squared_distances: Array) -> Array:
    """Return ``-J D² J / 2``, where J is the centring matrix and D² is symmetric, shape (n, n).

    For Euclidean distances these are the inner products of the centred points.
    """
    return _center_in_place(squared_distances.copy())


_center_distances = backend.jit(lambda D: _center_in_place(D * D), compile_seconds=math.inf)


def compute_gower_matrix(M: Any, X: Array) -> Array:
    """Return the doubly centred squared distances of a checked sample, shape (n, n)."""
    n = len(X)
    require_memory(
        3 * X.dtype.itemsize * n**2,
        f"The inner products of {n:,} points",
        "Use a part of the sample, or a method that works on tangent coordinates.",
    )
    return _center_distances(X if isinstance(M, Precomputed) else compute_pairwise_distances(M, X))


@backend.jit(compile_seconds=math.inf)
def compute_principal_coordinates(gower_matrix: Array) -> tuple[Array, Array]:
    """Return coordinates C, shape (n, n), and their eigenvalues in decreasing order, shape (n,).

    Column j has the squared length ``abs(eigenvalues[j])`` and an arbitrary sign, so that
    ``(C * sign(eigenvalues)) @ C.T`` is `gower_matrix`. Distances that are not Euclidean give
    negative eigenvalues. Eigenvalues within rounding of 0 are returned as 0.
    """
    eigenvalues, vectors = call_lapack("eigh", gower_matrix[None])
    eigenvalues, vectors = eigenvalues[0, ::-1], vectors[0, :, ::-1]
    magnitudes = xp.abs(eigenvalues)
    tolerance = _EIGENVALUE_TOLERANCE * len(eigenvalues) ** 0.5 * get_epsilon(gower_matrix)
    eigenvalues = xp.where(magnitudes > tolerance * magnitudes.max(), eigenvalues, 0)
    return vectors * xp.sqrt(xp.abs(eigenvalues)), eigenvalues
