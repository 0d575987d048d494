"""Angles."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import dot
from geojax._numerics.solvers import SolverResult
from geojax.geometry._base.space import STORAGE_TOLERANCE, SquaresFirst
from geojax.geometry._base.vectors import Vectors

_PERIOD = 2 * np.pi


def _wrap_angles(x: Array) -> Array:
    return x - _PERIOD * xp.rint(x / _PERIOD)


def find_circular_mean(angles: Array, weights: Array) -> tuple[Array, Array]:
    """Return the best mean of angles in [-π, π], and whether it lies at an antipode.

    Between the antipodes of the angles the cost is a parabola, so the lowest is found by sorting.
    """
    order = xp.argsort(angles)
    x, w = angles[order], weights[order]
    # Parabola i reads the first i + 1 angles plus 2π, and holds from x[i] + π to x[i+1] + π.
    centres = matmul(w, x) + _PERIOD * xp.cumsum(w)
    squares = 2 * _PERIOD * xp.cumsum(w * (x + np.pi))
    lowest = xp.clip(centres, x + np.pi, xp.append(x[1:], x[0] + _PERIOD) + np.pi)
    best = xp.argmin(squares - 2 * centres * lowest + lowest**2)
    return lowest[best], lowest[best] != centres[best]


class Torus(Vectors, SquaresFirst):
    """Vectors of `d` angles in radians, each compared the shorter way round.

    Angles may lie anywhere from -2π to 2π, and come back between -π and π. Larger ones are refused,
    since they are usually degrees. Where two angles differ by exactly π, the cut locus, `log` goes
    the way of the sign of ``q - p``. The mean is found exactly, by sorting.

    Parameters
    ----------
    d : int
        Points have shape (d,). ``Torus(1)`` is the circle, and its sample may also have shape (n,).

    Examples
    --------
    >>> import numpy as np
    >>> np.degrees(Torus(1).log(np.radians([350]), np.radians([10]))).round(6).tolist()
    [20.0]
    """

    convexity_radius = np.pi / 2
    concurrent_tiles = True

    def belongs(self, p: Array) -> Array:
        return xp.all(xp.abs(p) <= _PERIOD * (1 + STORAGE_TOLERANCE), axis=-1)

    def explain(self, p: np.ndarray) -> str:
        return (
            f"the angle {p[np.abs(p).argmax()]:g} is more than a full turn. Convert degrees with "
            f"np.radians, or wrap unwound phases with {self}.project."
        )

    def project(self, x: Array) -> Array:
        """Wrap angles to between -π and π."""
        return _wrap_angles(x)

    def from_noise(self, x: Array) -> Array:
        return np.pi * backend.get_special_function("erf")(x / 2**0.5)

    def squared_dist(self, p: Array, q: Array) -> Array:
        return dot(_wrap_angles(q - p), _wrap_angles(q - p))[..., 0]

    def exp(self, p: Array, v: Array) -> Array:
        return _wrap_angles(p + v)

    def log(self, p: Array, q: Array) -> Array:
        return _wrap_angles(q - p)

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        return xp.broadcast_arrays(p, q, v)[2]

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return xp.broadcast_arrays(p, v)[1]

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return xp.broadcast_arrays(p, c)[1]

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        def add_coordinate(k: Array, total: Array) -> Array:
            return total + _wrap_angles(B[:, k] - A[:, k, None]) ** 2

        zeros = xp.zeros((len(A), len(B)), A.dtype)
        return backend.fori_loop(0, self.d, add_coordinate, zeros, unroll=8)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        point, is_clipped = backend.vmap(find_circular_mean, (1, None))(_wrap_angles(X), weights)
        # One more step from the fixed point restores the digits that the running sums lost.
        origin = _wrap_angles(stop_gradient(point))
        point = _wrap_angles(
            xp.where(is_clipped, point, origin + matmul(weights, _wrap_angles(X - origin)))
        )
        variance = matmul(weights, self.squared_dist(point, X))
        return SolverResult(point, variance, xp.isfinite(variance), xp.int32(0))
