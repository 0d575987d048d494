"""Factorisations of stacks of matrices.

The smallest are done element by element, across the whole stack at once: LAPACK would spend
longer on the call for each matrix than on its arithmetic.
"""

import functools
from typing import Any

from geojax._core import backend
from geojax._core.backend import Array, is_cpu_backend, matmul, xp
from geojax._core.batching import map_chunks
from geojax._numerics.elementary import floor_power_of_two, get_epsilon
from geojax._numerics.linalg.lapack import call_lapack, flatten_batch_axes

MAX_UNROLLED_DIMENSION = 3
"""The largest size that is done element by element."""

_MIN_UNROLLED_BATCH_SIZE = (
    200  # below this many, working element by element does not repay its compilation
)


def symmetrize(A: Array) -> Array:
    """Return the symmetric part."""
    return (A + A.mT) / 2


def congruence(G: Array, A: Array) -> Array:
    """Return G A G' for a symmetric A."""
    return symmetrize(matmul(G, A, G.mT))


def get_diagonal(A: Array) -> Array:
    """Return the diagonals."""
    d = A.shape[-1]
    return A.reshape(*A.shape[:-2], d * d)[..., :: d + 1]


def _stack_elements(rows: list[list[Array]]) -> Array:
    """Stack the elements of square matrices, with zeros after the end of each short row."""
    d, zero = len(rows), xp.zeros_like(rows[0][0])
    elements = [x for row in rows for x in row + [zero] * (d - len(row))]
    return xp.stack(elements, axis=-1).reshape(*zero.shape, d, d)


def compute_cholesky_elements(P: Array) -> list[list[Array]]:
    """Return the rows of the lower Cholesky factor, up to the diagonal, as separate arrays."""
    L: list[list[Array]] = []
    for i in range(P.shape[-1]):
        L.append([])
        for j in range(i + 1):
            rest = P[..., i, j] - sum(L[i][k] * L[j][k] for k in range(j))
            L[i].append(xp.sqrt(rest) if i == j else rest / L[j][j])
    return L


def invert_elements(L: list[list[Array]]) -> list[list[Array]]:
    """Invert a lower triangular matrix that is given like that."""
    R: list[list[Array]] = []
    for i, row in enumerate(L):
        R.append([-sum(row[k] * R[k][j] for k in range(j, i)) / row[i] for j in range(i)])
        R[i].append(1 / row[i])
    return R


def _should_unroll(A: Array) -> bool:
    return A.shape[-1] <= MAX_UNROLLED_DIMENSION and len(A) >= _MIN_UNROLLED_BATCH_SIZE


@flatten_batch_axes
def _cholesky(P: Array) -> Array:
    if _should_unroll(P):
        return _stack_elements(compute_cholesky_elements(P))
    return call_lapack("cholesky", P)


@flatten_batch_axes
def _invert_lower(L: Array) -> Array:
    if _should_unroll(L):
        rows = [[L[:, i, j] for j in range(i + 1)] for i in range(L.shape[-1])]
        return _stack_elements(invert_elements(rows))
    return call_lapack("invert_lower", L)


@backend.custom_jvp
def cholesky(P: Array) -> Array:
    """Return the lower Cholesky factor, which holds NaN if `P` has a negative eigenvalue."""
    return _cholesky(P)


@backend.custom_jvp
def invert_lower(L: Array) -> Array:
    """Invert lower triangular matrices."""
    return _invert_lower(L)


def cholesky_derivative(L: Array, H: Array) -> Array:
    """Return the derivative along `H` of the Cholesky factor `L`."""
    d = L.shape[-1]
    lower_half = xp.tri(d, dtype=L.dtype) - xp.eye(d, dtype=L.dtype) / 2
    return matmul(L, lower_half * congruence(invert_lower(L), H))


cholesky.defjvps(lambda H, L, _: cholesky_derivative(L, H))
invert_lower.defjvps(lambda H, R, _: -matmul(R, xp.tril(H), R))


@flatten_batch_axes
def eigh(A: Array) -> tuple[Array, Array]:
    """Return eigenvalues, in no particular order, and eigenvectors. Not differentiable."""
    if A.shape[-1] == 1:
        return A[:, 0], xp.ones_like(A)
    if _should_unroll(A):
        return map_chunks(_solve_jacobi, A, 2048) if is_cpu_backend() else _solve_jacobi(A)
    return call_lapack("eigh", A)


def _solve_jacobi(S: Array) -> tuple[Array, Array]:
    """Diagonalise 2×2 or 3×3 matrices by plane rotations.

    Each step rotates the first two axes and then renumbers them all, so one is compiled.
    """
    d = S.shape[-1]
    upper = {(i, j): S[:, i, j] for i in range(d) for j in range(i, d)}
    scale = floor_power_of_two(functools.reduce(xp.maximum, map(xp.abs, upper.values())))
    upper = {key: x / scale for key, x in upper.items()}
    columns = [[xp.full_like(scale, i == j) for i in range(d)] for j in range(d)]

    def apply_rotation(_: Any, state: Any) -> Any:
        A, V = dict(state[0]), list(state[1])
        # The tiny term stands in for a test of whether there is anything to rotate.
        half, off = (A[1, 1] - A[0, 0]) / 2, A[0, 1]
        t = off / (half + xp.copysign(xp.sqrt(half**2 + off**2) + get_epsilon(S) ** 2, half))
        c = xp.sqrt(1 + t * t) / (1 + t * t)  # XLA's own reciprocal root is slower

        def rotate_pair(x: Array, y: Array) -> tuple[Array, Array]:
            return c * (x - t * y), c * (t * x + y)

        A[0, 0], A[1, 1], A[0, 1] = A[0, 0] - t * off, A[1, 1] + t * off, xp.zeros_like(off)
        for k in range(2, d):
            A[0, k], A[1, k] = rotate_pair(A[0, k], A[1, k])
        V[:2] = map(list, zip(*map(rotate_pair, V[0], V[1]), strict=True))
        renumbered = {(i, j): A[tuple(sorted(((i + 1) % d, (j + 1) % d)))] for i, j in A}
        return renumbered, V[1:] + V[:1]

    upper, columns = backend.fori_loop(0, 1 if d == 2 else 13, apply_rotation, (upper, columns))
    values = xp.stack([upper[i, i] * scale for i in range(d)], axis=-1)
    return values, _stack_elements([list(row) for row in zip(*columns, strict=True)])
