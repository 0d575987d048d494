"""One Newton step on a nearly exact decomposition of each matrix in a stack.

A GPU's batched routines accumulate Jacobi rotations, which leaves their vectors tens of epsilons
from orthonormal. Distances between close points need the few epsilons that LAPACK reaches.
"""

from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import get_epsilon


def _restore_orthonormality(Q: Array) -> Array:
    return Q + matmul(Q, xp.eye(Q.shape[-1], dtype=Q.dtype) - matmul(Q.mT, Q)) / 2


def _divide_if_small(numerator: Array, denominator: Array) -> Array:
    """Return the quotient where its square is below rounding, and 0 elsewhere."""
    is_small = xp.abs(numerator) < get_epsilon(numerator) ** 0.5 / 4 * xp.abs(denominator)
    return xp.where(is_small, numerator / denominator, 0)


def _correct_values(values: Array, rotated: Array) -> Array:
    """Take the diagonal of `rotated`, except for values that are too small for it to resolve."""
    diagonal = xp.diagonal(rotated, axis1=-2, axis2=-1)
    return xp.where(_divide_if_small(diagonal - values, values) != 0, diagonal, values)


def _compute_angles(rotated: Array, values: Array) -> Array:
    """Return the skew rotation that removes the symmetric part of `rotated` off its diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return _divide_if_small((rotated + rotated.mT) / 2, gaps)


def refine_eigh(S: Array, values: Array, U: Array) -> tuple[Array, Array]:
    """Improve the eigenvalues and eigenvectors of symmetric matrices, given by a lower triangle."""
    U = _restore_orthonormality(U)
    rotated = matmul(U.mT, xp.tril(S) + xp.tril(S, -1).mT, U)
    return _correct_values(values, rotated), U + matmul(U, _compute_angles(rotated, values))


def refine_svd(M: Array, U: Array, values: Array, Vt: Array) -> tuple[Array, Array, Array]:
    """Improve the factors of ``M = U diag(values) Vt``."""
    U, V = _restore_orthonormality(U), _restore_orthonormality(Vt.mT)
    rotated = matmul(U.mT, M, V)
    common = _compute_angles(rotated, values)
    sums = values[..., None, :] + values[..., :, None]
    opposite = _divide_if_small((rotated - rotated.mT) / 2, sums)
    U, V = U + matmul(U, common + opposite), V + matmul(V, common - opposite)
    return U, _correct_values(values, rotated), V.mT
