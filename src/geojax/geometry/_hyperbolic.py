"""Hyperbolic space."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import as_count, as_floats, format_subscript
from geojax._core.precision import precise
from geojax._numerics.elementary import (
    arcsinh_ratio,
    dot,
    log_sum,
    safe_sqrt,
    sinh_ratio,
    with_derivative_of,
    zero_where_equal,
)
from geojax.geometry._base.blocks import compute_squared_euclidean
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.operation import get_batch_shape, operation
from geojax.geometry._base.space import STORAGE_TOLERANCE


def _arcsinh(x: Array) -> Array:
    def compute_vectorized(x: Array) -> Array:
        return log_sum(1, x + x * (x / (1 + xp.sqrt(1 + x * x))))

    return with_derivative_of(xp.arcsinh, compute_vectorized)(x)


@backend.jit
def _lift_to_hyperboloid(x: Array) -> Array:
    return xp.concatenate([xp.sqrt(1 + dot(x, x)), x], axis=-1)


def _map_to_ball(p: Array) -> tuple[Array, Array]:
    """Return the point u of the Poincaré ball, and 1 / (1 - |u|^2) without cancellation."""
    denominator = 1 + _lift_to_hyperboloid(p[..., 1:])[..., :1]
    return p[..., 1:] / denominator, denominator / 2


@dataclasses.dataclass(frozen=True, repr=False)
class Hyperbolic(Manifold):
    """Hyperbolic space of curvature -1, stored on the hyperboloid.

    A point is (t, x), with d + 1 coordinates and t = sqrt(1 + |x|^2). `from_poincare` and
    `to_poincare` convert embeddings in the unit ball. The first coordinate of a tangent vector
    follows from the others, and is not read. Any two points have exactly one geodesic: there is no
    cut locus. At distance r from the origin, rounding moves a point by exp(r) machine epsilons.

    Parameters
    ----------
    d : int
        The dimension. Points have shape (d + 1,).

    Examples
    --------
    >>> M = Hyperbolic(2)
    >>> p, q = M.from_poincare([[0, 0], [0.5, 0]])
    >>> round(float(M.dist(p, q)), 6)  # log(3)
    1.098612
    """

    d: int

    convexity_radius = np.inf
    concurrent_tiles = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "d", as_count(self.d, "d"))
        object.__setattr__(self, "shape", (self.d + 1,))

    @property
    def dim(self) -> int:
        return self.d

    @precise
    def from_poincare(self, u: Any) -> Array:
        """Convert points of the open unit ball to points of the space.

        Parameters
        ----------
        u : array_like, shape (..., d)

        Returns
        -------
        array, shape (..., d + 1)
        """
        u = as_floats(u, "u")
        get_batch_shape(self, u, "u", (self.d,))
        conformal_denominator = 1 - (u * u).sum(axis=-1, keepdims=True)
        if not is_traced(u) and (outside := conformal_denominator <= 0).any():
            raise ValueError(
                f"{format_subscript('u', np.argwhere(outside)[0][:-1])} is not inside the "
                "unit ball. Pass Poincaré coordinates of norm below 1."
            )
        return _lift_to_hyperboloid(2 * u / conformal_denominator)

    @operation("point")
    def to_poincare(self, p: Array) -> Array:
        """Convert points of the space to points of the open unit ball.

        Parameters
        ----------
        p : array_like, shape (..., d + 1)

        Returns
        -------
        array, shape (..., d)
        """
        return _map_to_ball(p)[0]

    def belongs(self, p: Array) -> Array:
        return xp.abs(p[..., 0] / _lift_to_hyperboloid(p[..., 1:])[..., 0] - 1) <= STORAGE_TOLERANCE

    def explain(self, p: np.ndarray) -> str:
        return (
            f"its first coordinate is {p[0]:.8g}, but on the hyperboloid it is sqrt(1 + |x|^2) = "
            f"{np.hypot(1, np.linalg.norm(p[1:])):.8g}, where x is the rest. Put that coordinate "
            "first, recompute it with project(), or convert from the ball with from_poincare()."
        )

    def project(self, x: Array) -> Array:
        return _lift_to_hyperboloid(x[..., 1:])

    def squared_dist(self, p: Array, q: Array) -> Array:
        (u, a), (w, b) = _map_to_ball(p), _map_to_ball(q)
        sinh_squared = (a * b * dot(w - u, w - u))[..., 0]  # of half the distance
        return zero_where_equal(p, q, 1, 4 * sinh_squared * arcsinh_ratio(sinh_squared) ** 2)

    def exp(self, p: Array, v: Array) -> Array:
        c = self.to_coordinates(p, v)
        square = dot(c, c)
        cosh = 1 + square / 2 * sinh_ratio(square / 4) ** 2
        return self.project(cosh * p + sinh_ratio(square) * v)

    def log(self, p: Array, q: Array) -> Array:
        return self.from_coordinates(p, self.log_coordinates(p, q))

    def log_coordinates(self, p: Array, q: Array) -> Array:
        (u, a), (w, b) = _map_to_ball(p), _map_to_ball(q)
        sinh_squared = a * b * dot(w - u, w - u)
        direction = b * (w - u) - sinh_squared * u  # along the Möbius difference of w and u
        c = 2 * arcsinh_ratio(sinh_squared) / xp.sqrt(1 + sinh_squared) * direction
        return zero_where_equal(p, q, 1, c)

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        u, w, c = _map_to_ball(p)[0], _map_to_ball(q)[0], self.to_coordinates(p, v)
        # Coordinates change by the Möbius gyration of u and w, a rotation in their plane.
        cos, step = 1 - dot(u, w), w - u

        def apply_wedge(x: Array) -> Array:
            return u * dot(step, x) - step * dot(u, x)

        sin_squared = dot(u, u) * dot(step, step) - dot(u, step) ** 2
        rotated = c + 2 * (cos * apply_wedge(c) + apply_wedge(apply_wedge(c))) / (
            cos**2 + sin_squared
        )
        return self.from_coordinates(q, rotated)

    def to_coordinates(self, p: Array, v: Array) -> Array:
        p, v = self.project(p), v[..., 1:]
        return v - dot(p[..., 1:], v) / p[..., :1] * _map_to_ball(p)[0]

    def from_coordinates(self, p: Array, c: Array) -> Array:
        time_component = dot(p[..., 1:], c)
        return xp.concatenate([time_component, c + time_component * _map_to_ball(p)[0]], axis=-1)

    def prepare(self, X: Array) -> Any:
        # Fused into the differences, the division would leave equal points a rounding apart.
        return backend.optimization_barrier(_map_to_ball(X))

    def block_dist(self, A: Any, B: Any) -> Array:
        (u, a), (w, b) = A, B
        return 2 * _arcsinh(safe_sqrt(a * b.T * compute_squared_euclidean(u, w)))
