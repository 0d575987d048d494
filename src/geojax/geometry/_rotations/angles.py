"""Logarithms of rotations: through quaternions in three dimensions, through roots in more."""

import numpy as np

from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import dot, get_epsilon
from geojax._numerics.linalg.factorizations import symmetrize
from geojax._numerics.linalg.polar import as_polar_factor, polar
from geojax._numerics.linalg.series import angles_over_sines
from geojax._numerics.linalg.svd import singular_values, svd
from geojax.geometry._formulas.great_circles import (
    angle_over_sine,
    compute_squared_angle_from,
    renormalize,
)


def antisymmetrize(A: Array) -> Array:
    """Return the skew-symmetric part."""
    return (A - A.mT) / 2


def to_quaternion(R: Array) -> Array:
    """Return the unit quaternion, scalar first, whose largest entry is positive."""
    (a, b, c), (d, e, f), (g, h, i) = ([R[..., r, k] for k in range(3)] for r in range(3))
    # These rows are the quaternion times four times each of its own entries.
    rows = [
        [1 + a + e + i, h - f, c - g, d - b],
        [h - f, 1 + a - e - i, b + d, c + g],
        [c - g, b + d, 1 - a + e - i, f + h],
        [d - b, c + g, f + h, 1 - a - e + i],
    ]
    best, size = rows[0], rows[0][0]
    for k, row in enumerate(rows[1:], 1):
        best = [xp.where(row[k] > size, new, old) for new, old in zip(row, best, strict=True)]
        size = xp.maximum(size, row[k])
    return renormalize(xp.stack(best, axis=-1))


def compute_rotation_vector(a: Array, b: Array) -> Array:
    """Return the rotation vector of the turn from quaternion `a` to `b`, in the axes of `a`."""
    cosine = dot(a, b)
    sign = xp.where(cosine < 0, -1, 1).astype(a.dtype)
    step = sign * b - a
    axis = a[..., :1] * step[..., 1:] - step[..., :1] * a[..., 1:]
    axis = axis - xp.cross(a[..., 1:], step[..., 1:])
    return 2 * angle_over_sine(sign * cosine, dot(axis, axis)) * axis


def compute_rotation_log(R: Array) -> Array:
    """Return the skew logarithm of rotations, with all their angles in [-π, π]."""
    total = xp.eye(R.shape[-1], dtype=R.dtype) + R
    root = as_polar_factor(_compute_square_root(stop_gradient(total)), total)
    return 2 * antisymmetrize(matmul(antisymmetrize(root), angles_over_sines(symmetrize(root))))


def sum_squared_angles(p: Array, q: Array) -> Array:
    """Return the sum of the squared angles between rotations. It is not differentiable."""
    sines, cosines = (xp.sort(singular_values(M / 2)) for M in (q - p, q + p))
    return 2 * compute_squared_angle_from(cosines[..., ::-1], sines**2).sum(-1)


def _compute_square_root(total: Array) -> Array:
    """Return the rotation through half the angles of R, which is the polar factor of I + R.

    In the plane of a half turn I + R vanishes, and a quarter turn is put in its place. Close to
    one, rounding tilts that factor; the singular values give its symmetric part afresh.
    """
    U, values, V = svd(total, ordered=True)
    n = total.shape[-1]
    # The small values come last, in equal pairs.
    first, second = np.arange(n - 2, -1, -2), np.arange(n - 1, 0, -2)
    quarter_turns, pair_start = np.zeros((n, n), total.dtype), np.arange(n)
    quarter_turns[second, first], quarter_turns[first, second], pair_start[second] = 1, -1, first
    half_turn = values[..., pair_start] < 32 * get_epsilon(total)
    U = xp.where(half_turn[..., None, :], matmul(V, quarter_turns), U)
    return polar(antisymmetrize(matmul(U, V.mT)) + matmul(V * values[..., None, :] / 2, V.mT))
