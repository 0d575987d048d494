"""The affine-invariant distance without eigenvalues: Σ log² λ over the roots of det(Q - λP).

Up to 3×3 it is a closed form in two traces. Larger pencils are made tridiagonal, where
determinants are cheap, and the sum is an integral of log-determinants. Nothing here is
differentiable.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_cpu_backend, is_tracing, matmul, xp
from geojax._core.batching import (
    compute_chunk_size,
    count_rows,
    get_row,
    map_chunks,
    recompute_masked_rows,
    take_rows,
)
from geojax._numerics.elementary import floor_power_of_two, get_epsilon, log_sum
from geojax._numerics.linalg.factorizations import (
    MAX_UNROLLED_DIMENSION,
    cholesky,
    compute_cholesky_elements,
    get_diagonal,
    invert_elements,
    invert_lower,
)
from geojax._numerics.linalg.lapack import call_lapack
from geojax._numerics.linalg.tridiagonal import tridiagonalize

_MAX_EIGENVALUE_RATIO = (
    2.0**9
)  # roots further than this factor from their geometric mean need an SVD
_QUADRATURE_NODE_COUNT = 36
_PIVOTS_PER_LOGARITHM = (
    32  # pivots multiplied between logarithms; if that overflows, the SVD takes over
)


class ClosedFormFactors(NamedTuple):
    """Matrices up to 3×3, split into a size and a part of determinant 1."""

    elements: list[Array]
    inverse: list[Array]
    """The matching elements of the inverse, doubled off the diagonal."""
    exponent: Array
    log_mantissa: Array
    """With `exponent`, the log of the size, kept apart so that extreme units cost no digits."""


class CholeskyFactors(NamedTuple):
    """Larger matrices, with the inverse of their Cholesky factor and their mean eigenvalue."""

    matrix: Array
    whitener: Array
    size: Array


def compute_mean_log_eigenvalue(L: Array) -> Array:
    """Return the mean log-eigenvalue of L L'."""
    return 2 * log_sum(0, get_diagonal(L)).mean(-1)


def factorize(P: Array) -> ClosedFormFactors | CholeskyFactors:
    """Do the work that is needed once for each symmetric matrix."""
    d = P.shape[-1]
    if d > MAX_UNROLLED_DIMENSION:
        L = cholesky(P)
        return CholeskyFactors(P, invert_lower(L), xp.exp(compute_mean_log_eigenvalue(L)))
    scale = floor_power_of_two(sum(P[..., i, i] for i in range(d)))
    P = P / scale[..., None, None]
    L = compute_cholesky_elements(P)
    R = invert_elements(L)
    size = math.prod(L[i][i] for i in range(d)) ** (2 / d)
    upper = [(i, j) for i in range(d) for j in range(i, d)]
    inverse = [
        (2 - (i == j)) * size * sum(R[k][i] * R[k][j] for k in range(j, d)) for i, j in upper
    ]
    elements = [P[..., i, j] / size for i, j in upper]
    return ClosedFormFactors(elements, inverse, xp.round(xp.log2(scale)), xp.log(size))


def squared_dist(p: Any, q: Any) -> Array:
    """Return the squared distances between factorised matrices, broadcasting their axes."""
    if isinstance(p, ClosedFormFactors):
        return _evaluate_closed_form(p, q)
    indices = (xp.arange(x.size.size, dtype="int32").reshape(x.size.shape) for x in (p, q))
    A, B = (jax.tree.map(lambda a, x=x: a.reshape(-1, *a.shape[x.size.ndim :]), x) for x in (p, q))
    return _compute_listed_pairs(A, B, *indices)


def block_squared_dist(A: Any, B: Any = None) -> Array:
    """Return the squared distances between two stacks of factorised matrices, or within one."""
    if isinstance(A, ClosedFormFactors):
        return _evaluate_closed_form(jax.tree.map(lambda x: x[:, None], A), A if B is None else B)
    n = count_rows(A)
    i = xp.arange(n, dtype="int32")[:, None]
    if B is not None or n < 2:
        B = A if B is None else B
        return _compute_listed_pairs(A, B, i, xp.arange(count_rows(B), dtype="int32"))
    # Each point is paired with the half of the others that follow it cyclically.
    half = _compute_listed_pairs(A, A, i, (i + 1 + i.T[:, : n // 2]) % n)
    D = xp.take_along_axis(xp.pad(half, ((0, 0), (1, n))), (i.T - i) % n, axis=1)
    return xp.maximum(D, D.T)


def _squared_arccosh(z: Array) -> Array:
    """Return arccosh²(1 + z/2), continued to the slightly negative z that rounding gives."""
    positive = xp.maximum(z, 0)
    root = xp.where(z > 1e9, z / 2 + 1, xp.sqrt(positive * (1 + positive / 4)))
    return xp.where(z < 0, z - z * z / 12, log_sum(1, positive / 2 + root) ** 2)


def _evaluate_closed_form(p: ClosedFormFactors, q: ClosedFormFactors) -> Array:
    def trace(first: Any, second: Any) -> Array:
        return functools.reduce(xp.add, map(xp.multiply, first, second))

    d = math.isqrt(2 * len(p.elements))
    sizes = (q.exponent - p.exponent) * math.log(2) + (q.log_mantissa - p.log_mantissa)
    if d == 1:
        return sizes**2
    # Σ (λ + 1/λ - 2), from differences, so that close pairs keep their digits.
    S = trace(map(xp.subtract, p.inverse, q.inverse), map(xp.subtract, q.elements, p.elements))
    if d == 2:
        return 2 * sizes**2 + 2 * _squared_arccosh(xp.maximum(S, 0) / 2)
    # Inverting the roots keeps the distance, so take the larger of Σ λ and Σ 1/λ as 3 + alpha, the
    # other as 3 + beta. The top root 1 + mu is then well apart from the rest, and solves
    # mu = alpha + (alpha + K) / mu + K / mu². The bound on K is exact, and removes its rounding.
    is_distinct, S = S > 0, xp.maximum(S, get_epsilon(S) ** 4)
    a, b = trace(p.inverse, q.elements), trace(q.inverse, p.elements)
    K = xp.minimum(xp.abs(a - b), S * xp.sqrt(S) / 7)
    alpha, beta = (S + K) / 2, xp.where(S > 1, xp.minimum(a, b) - 3, (S - K) / 2)
    c = alpha + K
    mu = alpha / 2 + xp.sqrt(xp.minimum(alpha, 1e18) ** 2 / 4 + c)
    for _ in range(4):
        y = 1 / mu
        mu = mu - (mu - alpha - y * (c + K * y)) / (1 + y * (y * (c + 2 * K * y)))
    r = xp.sqrt(1 + mu)
    z = (beta - (mu / (r * (r + 1))) ** 2 * (2 * r + 1)) / r  # from the ratio of the other roots
    return 3 * sizes**2 + xp.where(
        is_distinct, 1.5 * log_sum(1, mu) ** 2 + 2 * _squared_arccosh(z), 0
    )


def _compute_listed_pairs(
    A: CholeskyFactors, B: CholeskyFactors, first: Array, second: Array
) -> Array:
    """Return the squared distances between ``A[first]`` and ``B[second]``, which broadcast."""
    first, second = xp.broadcast_arrays(first, second)
    d = A.matrix.shape[-1]

    def reduce_pairs(pairs: Any) -> Any:
        """Write the roots as those of s (I + E), with s a power of two, and E (tri)diagonal."""
        p, q = take_rows(A, pairs[0]), take_rows(B, pairs[1])
        scale = floor_power_of_two(2**0.5 * q.size / p.size)
        difference = q.matrix * (1 / scale)[:, None, None] - p.matrix
        if not is_tracing():
            return call_lapack("eigvalsh", matmul(p.whitener, difference, p.whitener.mT)), scale
        return *tridiagonalize(p.whitener, difference), scale

    def compute_distances(pairs: Any) -> Array:
        def compute_by_svd(k: Array) -> Array:
            R, Q = (
                get_row(A.whitener, get_row(pairs[0], k)),
                get_row(B.matrix, get_row(pairs[1], k)),
            )
            return xp.sum((2 * xp.log(call_lapack("svdvals", matmul(R, cholesky(Q))))) ** 2)

        chunk_size = min(2**13 // d**2, 2**17 // d**3) if is_cpu_backend() else 2**24 // d**2
        if is_tracing():
            D = _integrate_log_determinants(*map_chunks(reduce_pairs, pairs, chunk_size))
        else:  # NumPy has no tridiagonal reduction
            D = _sum_squared_logarithms(
                *map_chunks(reduce_pairs, pairs, max(2**15 // d**2, 2**10 // d))
            )
        return recompute_masked_rows(D, ~xp.isfinite(D), compute_by_svd)

    pairs = first.ravel(), second.ravel()
    return map_chunks(compute_distances, pairs, 2**9 if is_cpu_backend() else 2**16).reshape(
        first.shape
    )


def _sum_squared_logarithms(excess: Array, scale: Array) -> Array:
    """Return what `_integrate_log_determinants` does, given the eigenvalues of each E."""
    logs = xp.log1p(excess)
    is_in_range = xp.abs(logs).max(axis=1) < math.log(_MAX_EIGENVALUE_RATIO)
    return xp.where(is_in_range, ((logs + xp.log(scale)[:, None]) ** 2).sum(axis=1), xp.nan)


@functools.cache
def _build_quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Return t and w with log²(1 + x) = Σ w (log(1 + t x) - t log(1 + x)) in range.

    The exact identity has the weight 2 / (t (1 - t)) on [0, 1]. Gauss's rule is applied in a
    variable that sends the singularities nearest to either end off to infinity.
    """
    stretch = (_MAX_EIGENVALUE_RATIO + 1) / (_MAX_EIGENVALUE_RATIO - 1)
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
    end = np.arctanh(1 / stretch)
    y = end * nodes
    products = (
        np.sinh(end + y) * np.sinh(end - y) / (np.sinh(end) * np.cosh(y)) ** 2 / 4
    )  # t (1 - t)
    t = np.sinh(end + y) / (2 * np.sinh(end) * np.cosh(y))
    return t, weights * end * stretch / np.cosh(y) ** 2 / products


def _integrate_log_determinants(main: Array, off: Array, scale: Array) -> Array:
    """Return Σ log² over the roots of s (I + E), given each E in tridiagonal form.

    It is NaN where a root differs from 1 by more than the factor `_MAX_EIGENVALUE_RATIO`.
    """
    n, d = main.shape
    nodes, weights = _build_quadrature()
    # Then the determinant itself, and two whose pivots stay positive if all roots are in range.
    t = np.append(
        nodes,
        [1, _MAX_EIGENVALUE_RATIO / (_MAX_EIGENVALUE_RATIO - 1), 1 / (1 - _MAX_EIGENVALUE_RATIO)],
    ).astype(main.dtype)[:, None]
    coupling = xp.pad(off**2, ((0, 0), (1, 0)))
    squares = xp.sum(main**2 + 2 * coupling, axis=1)
    one = (squares < 0.25).astype(main.dtype)  # for close pairs, minors are kept less 1
    stride = compute_chunk_size(d, _PIVOTS_PER_LOGARITHM)

    def eliminate_row(state: Any, entries: Any) -> Any:
        (excess, minor), (a, b) = state, entries
        excess = t * (a - t * b / (1 + excess))  # the next pivot of I + tE, less 1
        return (excess, xp.where(excess > -1, minor + excess * (minor + one), xp.nan)), None

    def accumulate_logarithm(state: Any, entries: Any) -> Any:
        excess, total = state
        excess, minor = backend.scan(eliminate_row, (excess, zeros + 1 - one), entries)[0]
        return (excess, total + xp.where(minor + one > 0, log_sum(one, minor), xp.nan)), None

    def split_rows(x: Array) -> Array:
        return xp.pad(x.T, ((0, -d % stride), (0, 0))).reshape(-(-d // stride), stride, n)

    zeros = xp.zeros((len(t), n), main.dtype)
    logs = backend.scan(
        accumulate_logarithm, (zeros, zeros), (split_rows(main), split_rows(coupling))
    )[0][1]
    log_det = logs[_QUADRATURE_NODE_COUNT]
    sum_of_squares = matmul(
        weights.astype(main.dtype),
        logs[:_QUADRATURE_NODE_COUNT] - t[:_QUADRATURE_NODE_COUNT] * log_det,
    )
    cubes = xp.sum(main**3 + 3 * coupling * (main + xp.roll(main, 1, axis=1)), axis=1)
    sum_of_squares = xp.where(
        squares < get_epsilon(main) ** (2 / 3), squares - cubes, sum_of_squares
    )
    shift = xp.log(scale)
    return xp.where(
        xp.isfinite(logs.sum(0)), sum_of_squares + shift * (2 * log_det + d * shift), xp.nan
    )
