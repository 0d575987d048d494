"""Manifolds that are Euclidean in some chart."""

import abc
from typing import Any

from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import compute_norm, dot, zero_where_equal
from geojax._numerics.solvers import SolverResult
from geojax.geometry._base.blocks import compute_squared_euclidean
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.space import SquaresFirst


class FlatManifold(Manifold, SquaresFirst):
    """A manifold with an isometry onto the vectors of `dim` numbers.

    A subclass gives `shape`, `dim`, `belongs`, `project`, `chart` and `unchart`. Tangent vectors
    are velocities of points, so `to_coordinates` and `from_coordinates` are the derivatives of the
    last two.
    """

    convexity_radius = float("inf")
    concurrent_tiles = True
    slow_chart = False
    """Whether `chart` outweighs the rest of a mean, as an eigendecomposition does."""

    @abc.abstractmethod
    def chart(self, p: Array) -> Array:
        """Map points, shape (..., *shape), to vectors, shape (..., dim), without checks."""

    @abc.abstractmethod
    def unchart(self, c: Array) -> Array:
        """Invert `chart`."""

    def exp(self, p: Array, v: Array) -> Array:
        return self.unchart(self.chart(p) + self.to_coordinates(p, v))

    def log(self, p: Array, q: Array) -> Array:
        return self.from_coordinates(p, self.log_coordinates(p, q))

    def log_coordinates(self, p: Array, q: Array) -> Array:
        return zero_where_equal(p, q, len(self.shape), self.chart(q) - self.chart(p))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        return self.from_coordinates(q, self.to_coordinates(p, v))

    def geodesic(self, p: Array, q: Array, t: Array) -> Array:
        return self.unchart((1 - t[..., None]) * self.chart(p) + t[..., None] * self.chart(q))

    def squared_dist(self, p: Array, q: Array) -> Array:
        c = self.log_coordinates(p, q)
        return dot(c, c)[..., 0]

    def dist(self, p: Array, q: Array) -> Array:
        return compute_norm(self.log_coordinates(p, q))

    def prepare(self, X: Array) -> Any:
        return self.chart(X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return compute_squared_euclidean(A, B)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        C = self.chart(X)
        origin = stop_gradient(C[xp.argmax(weights)])
        offset = matmul(weights, C - origin)
        residuals = C - origin - offset
        variance = matmul(weights, dot(residuals, residuals)[:, 0])
        return SolverResult(
            self.unchart(origin + offset), variance, xp.isfinite(variance), xp.int32(0)
        )
