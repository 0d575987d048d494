"""Distances between two blocks of points.

One matrix product gives them all, but cancels for close pairs. So the blocks are centred first,
repeated points are recognised by a hash, and rows that still hold a close pair are recomputed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import count_rows, get_row, map_chunks, recompute_masked_rows
from geojax._numerics.elementary import dot, with_derivative_of, zero_where

_MAX_DIRECT_COORDINATES = 12  # up to here, differences are as fast as a product
_MAX_CHUNK_ELEMENTS = 2**21


def map_pairs(function: Callable[[Any, Any], Array], A: Any, B: Any) -> Array:
    """Apply a broadcasting function of two points to all pairs, a few rows at a time."""

    def apply_to_rows(A: Any) -> Array:
        return function(jax.tree.map(lambda x: x[:, None], A), jax.tree.map(lambda x: x[None], B))

    per_row = sum(math.prod(x.shape) for x in jax.tree.leaves(B))
    return map_chunks(apply_to_rows, A, _MAX_CHUNK_ELEMENTS // max(per_row, 1))


def get_cancellation_threshold(x: Array) -> float:
    """Return the ratio of a difference to its terms below which it has lost too many digits."""
    return 2.0**-10 if x.dtype == xp.float64 else 2.0**-7


def refine_distances(
    D: Array,
    inaccurate_mask: Array,
    compute_exact: Callable[[Array, Array], Array],
    A: Array,
    B: Array,
) -> Array:
    """Correct the `inaccurate_mask` entries of distances between the rows of `A` and those of `B`.

    Equal points get 0. Any other row i with such an entry is replaced by ``exact(A[i], B)``. This
    is not differentiable: see `with_derivative_of`.
    """
    (a, b), (c, d) = hash_rows(A), hash_rows(B)
    equal = (a[:, None] == c) & (b[:, None] == d)

    def compute_row(i: Array) -> Array:
        return xp.where(
            (get_row(a, i) == c) & (get_row(b, i) == d), 0, compute_exact(get_row(A, i), B)
        )

    return recompute_masked_rows(
        xp.where(equal, 0, D), (inaccurate_mask & ~equal).any(1), compute_row
    )


def zero_duplicate_distances(D: Array, first: list[Array], second: list[Array]) -> Array:
    """Give repeated points, identified by their hashes, exactly 0, keeping the derivative.

    Compiled code can round differently from one row to the next, so their distance may not be.
    """
    equal = (first[0][:, None] == second[0]) & (first[1][:, None] == second[1])
    return zero_where(equal, D)


@functools.lru_cache(64)
def _draw_hash_keys(word_count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=(2, 2, word_count), dtype=np.uint32) | 1


def hash_rows(A: Array) -> list[Array]:
    """Hash the bits of each point to two 32-bit numbers."""
    bits = backend.bitcast(stop_gradient(A), xp.uint32)
    bits = bits.reshape(count_rows(A), math.prod(bits.shape[1:]))
    keys = _draw_hash_keys(bits.shape[1])
    mixed = ((bits ^ bits >> 16) * first for first in keys[0])
    return [
        xp.sum((x ^ x >> 15) * second, axis=1, dtype=xp.uint32)
        for x, second in zip(mixed, keys[1], strict=True)
    ]


def compute_gram_distances(A: Array, B: Array) -> tuple[Array, Array]:
    """Return squared distances by one product, and the size of the terms that cancel in them."""
    centre = stop_gradient(A.mean(0))
    A, B = A - centre, B - centre
    magnitude = dot(A, A) + dot(B, B).T
    return magnitude - 2 * matmul(A, B.T), magnitude


def _compute_refined_distances(A: Array, B: Array) -> Array:
    D, magnitude = compute_gram_distances(A, B)
    return refine_distances(
        D, get_cancellation_threshold(D) * magnitude > D, lambda a, B: dot(B - a, B - a)[:, 0], A, B
    )


def compute_squared_euclidean(A: Array, B: Array) -> Array:
    """Return the squared distances between the rows of `A` and those of `B`."""
    if A.shape[1] > _MAX_DIRECT_COORDINATES:
        return with_derivative_of(
            lambda A, B: compute_gram_distances(A, B)[0], _compute_refined_distances
        )(A, B)
    # This exact product stores the transpose, which XLA would otherwise read in strides.
    columns = matmul(xp.eye(B.shape[1], dtype=B.dtype), B.T) if B.shape[1] > 1 else B.T
    return functools.reduce(xp.add, ((A[:, k, None] - b) ** 2 for k, b in enumerate(columns)))
