"""Polar factors, with derivatives of every order at repeated singular values."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.factorizations import eigh
from geojax._numerics.linalg.svd import svd

CYCLIC_PERMUTATIONS = (0, 1, 2), (1, 2, 0), (2, 0, 1)


def solve_skew(H: Array, B: Array) -> Array:
    """Return the skew X with H X + X H = B, for a skew B and a symmetric H.

    No two eigenvalues of H may have a negative sum. Where one is zero, X stays finite.
    """
    H, B = xp.broadcast_arrays(H, B)
    trace = sum(H[..., i : i + 1, i : i + 1] for i in range(H.shape[-1]))
    trace = xp.where(trace > 0, trace, 1)
    H, B = H / trace, B / trace
    if H.shape[-1] <= 2:
        return B
    if H.shape[-1] == 3:
        return _solve_axial(H, B)
    values, U = eigh(stop_gradient(H))
    sums = values[..., None] + values[..., None, :]
    inverse = xp.where((sums > get_epsilon(H)) & ~np.eye(H.shape[-1], dtype=bool), 1 / sums, 0)
    return backend.custom_linear_solve(
        lambda X: matmul(H, X) + matmul(X, H),
        B,
        lambda _, B: matmul(U, inverse * matmul(U.mT, B, U), U.mT),
    )


def compute_cofactors(G: list[list[Array]]) -> list[list[Array]]:
    """Return the cofactors of 3 x 3 matrices whose elements are separate arrays."""
    return [
        [G[j][m] * G[k][n] - G[j][n] * G[k][m] for _, m, n in CYCLIC_PERMUTATIONS]
        for _, j, k in CYCLIC_PERMUTATIONS
    ]


def _solve_axial(H: Array, B: Array) -> Array:
    """Solve (I - H) x = b by Cramer's rule, where x and b are the axes of X and B."""
    G = [[(i == j) - H[..., i, j] for j in range(3)] for i in range(3)]
    C = compute_cofactors(G)
    det = xp.maximum(sum(G[0][i] * C[0][i] for i in range(3)), get_epsilon(H))
    x, y, z = (sum(row[i] * B[..., k, j] for i, j, k in CYCLIC_PERMUTATIONS) / det for row in C)
    zero = xp.zeros_like(x)
    return xp.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=-1).reshape(B.shape)


def polar(M: Array, proper: bool = False) -> Array:
    """Return the orthogonal matrix nearest to M, or with `proper` the nearest rotation."""
    U, _, V = svd(stop_gradient(M), proper)
    return as_polar_factor(matmul(U, V.mT), M)


@backend.custom_jvp
def as_polar_factor(R: Array, M: Array) -> Array:
    """Return R, a known orthogonal matrix that makes R'M symmetric, as a function of M."""
    return R


@as_polar_factor.defjvp
def _as_polar_factor_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    R, M = as_polar_factor(*primals), primals[1]
    change = matmul(R.mT, tangents[1])
    return R, matmul(R, solve_skew(matmul(R.mT, M), change - change.mT))
