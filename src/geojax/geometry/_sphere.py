"""Directions."""

import dataclasses
import functools
from typing import Any

import numpy as np

from geojax._core.backend import Array, matmul, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import dot, zero_where_equal
from geojax._numerics.solvers import SolverResult
from geojax.geometry._base.blocks import compute_squared_euclidean
from geojax.geometry._base.descent import MeanTerms
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.space import STORAGE_TOLERANCE, SquaresFirst
from geojax.geometry._formulas import great_circles as circles
from geojax.geometry._formulas.great_circles import project_tangent, renormalize
from geojax.geometry._torus import find_circular_mean


def _normalize_average(x: Array) -> Array:
    """Return the direction of `x`, or the first axis if every point is an equally good mean."""
    return circles.normalize(xp.where((x == 0).all(), xp.arange(len(x)) == 0, x))


@dataclasses.dataclass(frozen=True, repr=False)
class _UnitVectors(SquaresFirst):
    d: int

    concurrent_tiles = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "d", as_count(self.d, "d", at_least=2))
        object.__setattr__(self, "shape", (self.d,))

    def belongs(self, p: Array) -> Array:
        return xp.abs(dot(p, p)[..., 0] - 1) <= 2 * STORAGE_TOLERANCE

    def explain(self, p: np.ndarray) -> str:
        return (
            f"its length is {np.linalg.norm(p):.6g}, not 1. Divide each vector by its length, as "
            f"Sphere({self.d}).project does."
        )

    def prepare(self, X: Array) -> Any:
        return renormalize(X)


class Sphere(_UnitVectors, Manifold):
    """Unit vectors, at the distance of the angle between them.

    Tangent vectors at `p` are orthogonal to `p`; of any other vector, the orthogonal part is
    meant. Every direction leads from `p` to its antipode: `log` then gives the tangent of length π
    towards the first coordinate axis along which `p` is smallest in magnitude.

    Parameters
    ----------
    d : int
        Points have shape (d,), so ``Sphere(3)`` is the ordinary sphere and has `dim` 2.

    Examples
    --------
    >>> Sphere(3).log([0, 0, 1], [0, 0, -1]).round(4).tolist()
    [3.1416, 0.0, 0.0]
    """

    @property
    def dim(self) -> int:
        return self.d - 1

    def project(self, x: Array) -> Array:
        """Divide by the length, which must not be zero."""
        return circles.normalize(x)

    def squared_dist(self, p: Array, q: Array) -> Array:
        return zero_where_equal(
            p, q, 1, circles.compute_squared_angle(renormalize(p), renormalize(q))
        )

    def exp(self, p: Array, v: Array) -> Array:
        p = renormalize(p)
        return circles.exp(p, project_tangent(p, v))

    def log(self, p: Array, q: Array) -> Array:
        return zero_where_equal(p, q, 1, circles.log(renormalize(p), renormalize(q)))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        p = renormalize(p)
        velocity, v = circles.log(p, renormalize(q)), project_tangent(p, v)
        return v - dot(velocity, v) * circles.compute_transport_shift(p, velocity)

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return circles.to_coordinates(renormalize(p), v)

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return circles.from_coordinates(renormalize(p), c)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        near, far = compute_squared_euclidean(A, B), compute_squared_euclidean(A, -B)
        return circles.compute_squared_angle_from((far - near) / 4, near * far / 4)

    def mean_start(self, X: Array, weights: Array) -> Array:
        if self.d > 2:
            return _normalize_average(matmul(weights, X))
        angle = find_circular_mean(xp.arctan2(X[:, 1], X[:, 0]), weights)[0]
        return xp.stack([xp.cos(angle), xp.sin(angle)])

    def prepare_mean(self, X: Array) -> Any:
        return renormalize(X)

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        coordinates = functools.partial(circles.to_coordinates, p)
        return circles.mean_terms(circles.log(p, A), weights, coordinates)

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        return xp.asarray(self.d == 2) | circles.is_lowest_mean(self.dist(p, X), weights)


class ChordalSphere(_UnitVectors):
    """Unit vectors, at the straight-line distance ``‖p - q‖``.

    This distance is of strong negative type, so a distance covariance in it vanishes only under
    independence. Arc length cannot see a dependence such as y = ±x. The Fréchet mean is the
    extrinsic one: the direction of the average vector.

    Parameters
    ----------
    d : int
        Points have shape (d,).

    Examples
    --------
    >>> float(ChordalSphere(3).dist([0, 0, 1], [0, 0, -1]))
    2.0
    """

    def squared_dist(self, p: Array, q: Array) -> Array:
        chord = renormalize(q) - renormalize(p)
        return dot(chord, chord)[..., 0]

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return compute_squared_euclidean(A, B)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        point = _normalize_average(matmul(weights, renormalize(X)))
        variance = matmul(weights, self.squared_dist(point, X))
        return SolverResult(point, variance, xp.isfinite(variance), xp.int32(0))
