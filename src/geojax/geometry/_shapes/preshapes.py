"""Landmarks, shape (..., k, m), with their position and size removed."""

import functools

import numpy as np

from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import dot, flatten_matrices
from geojax.geometry._formulas.great_circles import normalize


def compute_frobenius_product(u: Array, v: Array) -> Array:
    """Return the Frobenius product, with shape (..., 1, 1)."""
    return dot(flatten_matrices(u), flatten_matrices(v))[..., None]


def _sum_rows(x: Array) -> Array:
    """Sum over landmarks by a product, since XLA is slow to reduce across so short a last axis."""
    return matmul(flatten_matrices(x), _stack_identities(*x.shape[-2:], x.dtype))[..., None, :]


@functools.lru_cache(64)
def _stack_identities(count: int, size: int, dtype: np.dtype) -> np.ndarray:
    return np.tile(np.eye(size, dtype=dtype), (count, 1))


def center_landmarks(x: Array) -> Array:
    """Move the centroid to the origin; a far offset costs no digits beyond those it has taken."""
    x = x - x[..., :1, :]
    return x - _sum_rows(x) / x.shape[-2]


def to_preshape(x: Array) -> Array:
    """Centre landmarks and scale them to unit size."""
    return normalize(flatten_matrices(center_landmarks(x))).reshape(x.shape)


def reduce_rows(x: Array) -> Array:
    """Map the centred part of k landmarks isometrically onto k - 1 rows."""
    root = x.shape[-2] ** 0.5
    return x[..., 1:, :] - (_sum_rows(x) / root + x[..., :1, :]) / (root + 1)


def expand_rows(y: Array) -> Array:
    """Invert `reduce_rows`, giving centred landmarks."""
    root = (y.shape[-2] + 1) ** 0.5
    total = _sum_rows(y) / root
    return xp.concatenate([-total, y - total / (root + 1)], axis=-2)
