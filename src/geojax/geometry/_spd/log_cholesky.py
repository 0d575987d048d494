"""The log-Cholesky metric."""

import numpy as np

from geojax._core.backend import Array, matmul, xp
from geojax._numerics.linalg.factorizations import (
    cholesky,
    cholesky_derivative,
    get_diagonal,
    symmetrize,
)
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._spd.matrices import SPDMatrices


class SPDLogCholesky(SPDMatrices, FlatManifold):
    """Symmetric positive definite matrices, compared through their Cholesky factors.

    The distance is Euclidean in the factor's entries below the diagonal and the logarithms of
    those on it. It is the cheapest metric on these matrices, but it changes with the order and the
    units of the variables. The space is flat and has no cut locus. Tangent vectors are symmetric
    matrices; of any other matrix, the symmetric part is meant.

    Parameters
    ----------
    shape : int or (int, int)
        Points have shape (d, d).

    Examples
    --------
    >>> round(float(SPDLogCholesky(2).dist([[1, 0], [0, 1]], [[1, 3], [3, 10]])), 6)
    3.0
    """

    def _pack_factor(self, diagonal: Array, L: Array) -> Array:
        return xp.concatenate([diagonal, L[..., *np.tril_indices(self.shape[0], -1)]], -1)

    def _unpack_factor(self, diagonal: Array, c: Array) -> Array:
        d = self.shape[0]
        index = np.diag(np.arange(d))
        index[np.tril_indices(d, -1)] = np.arange(d, self.dim)
        lower = xp.broadcast_to(c[..., d:], (*diagonal.shape[:-1], self.dim - d))
        return xp.tril(xp.concatenate([diagonal, lower], -1)[..., index])

    def chart(self, p: Array) -> Array:
        L = cholesky(symmetrize(p))
        return self._pack_factor(xp.log(get_diagonal(L)), L)

    def unchart(self, c: Array) -> Array:
        L = self._unpack_factor(xp.exp(c[..., : self.shape[0]]), c)
        return symmetrize(matmul(L, L.mT))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        L = cholesky(symmetrize(p))
        dL = cholesky_derivative(L, v)
        return self._pack_factor(get_diagonal(dL) / get_diagonal(L), dL)

    def from_coordinates(self, p: Array, c: Array) -> Array:
        L = cholesky(symmetrize(p))
        dL = self._unpack_factor(get_diagonal(L) * c[..., : self.shape[0]], c)
        return 2 * symmetrize(matmul(dL, L.mT))
