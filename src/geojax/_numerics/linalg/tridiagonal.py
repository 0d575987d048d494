"""The tridiagonal form of many matrices W D W', with D symmetric: traced, not differentiable."""

import functools
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_cpu_backend, matmul, xp
from geojax._numerics.linalg.lapack import call_lapack

# A GPU's library reduces one matrix at a time, so there the unrolled form wins at larger sizes.
_MAX_UNROLLED_DIMENSION_CPU = 12
_MAX_UNROLLED_DIMENSION_GPU = 128
_MIN_UNROLLED_BATCH_SIZE = (
    48  # for fewer matrices, the unrolled form does not repay its compilation
)


def tridiagonalize(W: Array, D: Array) -> tuple[Array, Array]:
    """Return the diagonals, shape (n, d), and up to sign the entries beside them, (n, d - 1)."""
    max_dimension = _MAX_UNROLLED_DIMENSION_CPU if is_cpu_backend() else _MAX_UNROLLED_DIMENSION_GPU
    if W.shape[-1] > max_dimension or len(W) < _MIN_UNROLLED_BATCH_SIZE:
        return call_lapack("tridiagonal", matmul(W, D.mT, W.mT).mT)
    if not is_cpu_backend():
        return _reduce_by_householder(matmul(W, D, W.mT).transpose(1, 2, 0))
    W = W.transpose(1, 2, 0)

    def whiten_one_side(_: Any, A: Array) -> Array:
        return sum(W[:, k] * A[k, :, None] for k in range(len(W)))  # the transpose of W A

    return _reduce_by_householder(backend.fori_loop(0, 2, whiten_one_side, D.transpose(1, 2, 0)))


def _reduce_by_householder(S: Array) -> tuple[Array, Array]:
    """Apply Householder's method with the stack on the last axis, along which it vectorises."""
    d, info = len(S), xp.finfo(S.dtype)
    negligible = info.tiny / info.eps  # a smaller sum of squares has lost terms to underflow
    sum_rows = sum if is_cpu_backend() else functools.partial(xp.sum, axis=0)

    def eliminate_column(A: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        """Split off the first row and column, and shift the rest up by one index."""
        corner, x, A = A[0, 0], A[0, 1:], A[1:, 1:]
        norm = xp.copysign(xp.sqrt(sum_rows(x * x)), x[0])
        v = x + norm * (np.arange(d - 1) == 0)[:, None]
        half_square = norm * v[0]
        beta = xp.where(half_square > negligible, 1 / half_square, 0)
        p = beta * sum_rows(A * v[:, None])
        w = p - beta / 2 * sum_rows(p * v) * v
        rest = A - v[:, None] * w - w[:, None] * v
        return xp.pad(rest, ((0, 1), (0, 1), (0, 0))), (corner, norm)

    A, (main, off) = backend.scan(eliminate_column, S, length=d - 2)
    return xp.vstack([main, A[0, 0], A[1, 1]]).T, xp.vstack([off, A[0, 1]]).T
