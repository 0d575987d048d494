"""Singular value decompositions of many matrices. They are not differentiable."""

import functools
import itertools
import math

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.factorizations import MAX_UNROLLED_DIMENSION
from geojax._numerics.linalg.lapack import call_lapack, flatten_batch_axes

Entries = list[list[Array]]

_MIN_UNROLLED_BATCH_SIZE = 200  # for fewer matrices, LAPACK is faster than the Jacobi iteration
_MAX_STEPS = 48


def svd(M: Array, proper: bool = False, *, ordered: bool = False) -> tuple[Array, Array, Array]:
    """Return U, s and V with M = U diag(s) V', without the spare columns of a rectangular M.

    The values descend only if `ordered`. With `proper`, U V' has determinant +1, and the smallest
    value is negative where det M is.
    """
    U, values, V = _decompose_by_lapack(M) if ordered else _decompose(M)
    if not proper:
        return U, values, V
    smallest = xp.arange(M.shape[-1]) == values.argmin(axis=-1, keepdims=True)
    flip = smallest & (determinant(matmul(U, V.mT)) < 0)[..., None]
    return xp.where(flip[..., None, :], -U, U), xp.where(flip, -values, values), V


def singular_values(M: Array) -> Array:
    """Return the singular values alone, in no particular order."""
    if _should_unroll(M):
        return xp.abs(_solve_jacobi(M)[1])  # the compiler drops the vectors
    return call_lapack("svdvals", M)


def determinant(M: Array) -> Array:
    """Return the determinants."""
    return xp.linalg.det(M) if M.shape[-1] <= MAX_UNROLLED_DIMENSION else call_lapack("det", M)


def _should_unroll(M: Array) -> bool:
    *batch, m, n = M.shape
    return m == n and (n < 3 or (n == 3 and math.prod(batch) >= _MIN_UNROLLED_BATCH_SIZE))


def _decompose_by_lapack(M: Array) -> tuple[Array, Array, Array]:
    U, values, Vt = call_lapack("svd", M)
    return U, values, Vt.mT


@flatten_batch_axes
def _decompose(M: Array) -> tuple[Array, Array, Array]:
    if not _should_unroll(M):
        return _decompose_by_lapack(M)
    U, values, V = _solve_jacobi(M)
    return U * _sign(values)[..., None, :], xp.abs(values), V


def _sign(x: Array) -> Array:
    return xp.copysign(xp.ones_like(x), x)


def _compute_givens(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the cosine and sine of the line along (x, y), with the cosine positive."""
    x, y = xp.abs(x) + get_epsilon(x) ** 2, _sign(x) * y
    scale = 1 / xp.sqrt(x * x + y * y)
    return x * scale, y * scale


def _rotate_columns(A: Entries, cos: Array, sin: Array) -> Entries:
    """Rotate the first two columns, then move the first one to the end."""
    return [[cos * y - sin * x, *rest, cos * x + sin * y] for x, y, *rest in A]


def _transpose(A: Entries) -> Entries:
    return [list(column) for column in zip(*A, strict=True)]


def _apply_rotation(U: Entries, A: Entries, V: Entries) -> tuple[Entries, Entries, Entries]:
    """Diagonalise the leading 2 x 2 block of A: make it symmetric, then rotate both sides."""
    (a, b, *_), (c, d, *_), *_ = A
    c1, s1 = _compute_givens(a + d, c - b)
    x, y = c1 * (a - d) + s1 * (b + c), c1 * (b + c) - s1 * (a - d)
    right = c2, s2 = _compute_givens(x + _sign(x) * xp.sqrt(x * x + y * y), y)
    left = c1 * c2 - s1 * s2, s1 * c2 + c1 * s2
    A = _rotate_columns(_transpose(_rotate_columns(_transpose(A), *left)), *right)
    A[0][-1] = A[-1][0] = xp.zeros_like(a)
    return _rotate_columns(U, *left), A, _rotate_columns(V, *right)


def _solve_jacobi(M: Array) -> tuple[Array, Array, Array]:
    """Return U and V of equal determinant, and signed values, by Kogbetliantz's method.

    Each entry is its own array over the batch, so that the arithmetic vectorises across matrices.
    """
    size = range(M.shape[-1])
    A = [[M[..., i, j] for j in size] for i in size]
    scale = functools.reduce(xp.maximum, map(xp.abs, itertools.chain(*A)))
    scale = xp.where(scale > 0, scale, 1)
    identity = [[xp.full_like(scale, i == j) for j in size] for i in size]
    state = identity, [[a / scale for a in row] for row in A], identity

    def should_continue(loop: tuple[int, tuple[Entries, Entries, Entries]]) -> Array:
        steps, (_, A, _) = loop
        rest = sum(xp.abs(A[i][j]) for i, j in itertools.permutations(size, 2))
        return (steps < _MAX_STEPS) & xp.any(rest > get_epsilon(M))

    if len(size) == 3:
        state = backend.while_loop(
            should_continue, lambda s: (s[0] + 1, _apply_rotation(*s[1])), (0, state)
        )[1]
    U, A, V = _apply_rotation(*state) if len(size) == 2 else state

    def stack_entries(entries: Entries) -> Array:
        return xp.stack([xp.stack(row, axis=-1) for row in entries], axis=-2)

    return stack_entries(U), xp.stack([scale * A[i][i] for i in size], axis=-1), stack_entries(V)
