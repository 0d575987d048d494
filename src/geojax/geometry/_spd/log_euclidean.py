"""The log-Euclidean metric."""

from typing import Any

from geojax._core.backend import Array
from geojax._numerics.elementary import floor_power_of_two
from geojax._numerics.linalg import symmetric
from geojax._numerics.linalg.factorizations import get_diagonal, symmetrize
from geojax.geometry._base.blocks import (
    compute_squared_euclidean,
    hash_rows,
    zero_duplicate_distances,
)
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._spd.matrices import SPDMatrices


class SPDLogEuclidean(SPDMatrices, FlatManifold):
    """Symmetric positive definite matrices, at the distance ``‖logm(p) - logm(q)‖``.

    The distance is unchanged by rotation, scaling and inversion, and is of negative type. Tangent
    vectors are symmetric matrices; of any other matrix, the symmetric part is meant.

    Parameters
    ----------
    shape : int or (int, int)
        Points have shape (d, d).

    Examples
    --------
    >>> M = SPDLogEuclidean((2, 2))
    >>> round(float(M.dist([[4, 0], [0, 1]], [[2, 1], [1, 2]])), 6)
    1.267186
    """

    slow_chart = True

    def chart(self, p: Array) -> Array:
        return symmetric.to_vector(symmetric.logm(symmetrize(p)))

    def unchart(self, c: Array) -> Array:
        return symmetric.expm(symmetric.from_vector(c))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return symmetric.to_vector(symmetric.logm_derivative(symmetrize(p), v))

    def from_coordinates(self, p: Array, c: Array) -> Array:
        scale = floor_power_of_two(get_diagonal(p).max(-1))[..., None, None]
        S = symmetric.logm(symmetrize(p) / scale)
        return scale * symmetric.linearize_expm(S)(symmetric.from_vector(c))

    def prepare(self, X: Array) -> Any:
        return self.chart(X), hash_rows(X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return zero_duplicate_distances(compute_squared_euclidean(A[0], B[0]), A[1], B[1])
