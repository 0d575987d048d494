"""Shapes of landmark configurations."""

import dataclasses
from typing import Any, Protocol

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import (
    dot,
    flatten_matrices,
    get_epsilon,
    safe_sqrt,
    zero_where_equal,
)
from geojax.geometry._base.descent import MeanTerms
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.operation import operation
from geojax.geometry._base.space import MetricSpace
from geojax.geometry._formulas import great_circles as circles
from geojax.geometry._shapes import planar, planar_means, spatial
from geojax.geometry._shapes.preshapes import center_landmarks, to_preshape


class _RotationAction(Protocol):
    """How rotations act on preshapes. The modules `planar` and `spatial` implement it."""

    def align_preshape(self, p: Array, q: Array) -> Array: ...
    def project_shape_tangent(self, p: Array, v: Array) -> Array: ...
    def transport(self, p: Array, q: Array, v: Array) -> Array: ...
    def to_coordinates(self, p: Array, v: Array) -> Array: ...
    def from_coordinates(self, p: Array, c: Array) -> Array: ...
    def block_dist(self, A: Array, B: Array) -> Array: ...
    def block_squared_dist(self, A: Array, B: Array) -> Array: ...
    def is_lowest_mean(self, p: Array, distances: Array, weights: Array) -> Array: ...


class _MeanDescent(Protocol):
    """The descent to a mean shape. The modules `planar_means` and `spatial` implement it."""

    def sum_aligned(self, p: Array, A: Array, weights: Array, /) -> Array: ...
    def prepare_mean(self, A: Array, /) -> Any: ...
    def mean_terms(self, p: Array, A: Any, weights: Array, /) -> MeanTerms: ...


# By the number of coordinates of a landmark.
_ROTATIONS: dict[int, _RotationAction] = {2: planar, 3: spatial}


@dataclasses.dataclass(frozen=True, repr=False)
class _Landmarks(MetricSpace):
    shape: tuple[int, int]

    concurrent_tiles = True

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,) or self.shape[1] not in _ROTATIONS:
            allowed = " or ".join(f"(k, {m})" for m in _ROTATIONS)
            raise ValueError(f"shape must be {allowed} for k landmarks, not {self.shape!r}.")
        m = as_count(self.shape[1], "The number of coordinates")
        k = as_count(self.shape[0], "The number of landmarks", at_least=m + 1)
        object.__setattr__(self, "shape", (k, m))

    @property
    def _rotations(self) -> _RotationAction:
        return _ROTATIONS[self.shape[1]]

    def _align_pair(self, p: Array, q: Array) -> tuple[Array, Array]:
        """Return the two preshapes as unit vectors, the second rotated onto the first."""
        p = to_preshape(p)
        return flatten_matrices(p), flatten_matrices(
            self._rotations.align_preshape(p, to_preshape(q))
        )

    def belongs(self, p: Array) -> Array:
        extent = xp.abs(flatten_matrices(p - p[..., :1, :])).max(-1)
        return extent > 4 * get_epsilon(p) * xp.abs(flatten_matrices(p)).max(-1)

    def explain(self, p: np.ndarray) -> str:
        return "all the landmarks of this specimen coincide, so it has no shape. Remove it."

    def prepare(self, X: Array) -> Any:
        return to_preshape(X)


class KendallShape(_Landmarks, Manifold):
    """Landmark configurations up to position, size and rotation. A mirror image is another shape.

    Points are raw landmarks, and the distance is the Procrustes angle, from 0 to π/2. Points that
    are returned are centred and of unit size. A tangent vector at `p` displaces the landmarks of
    ``project(p)``; any part of it that only moves, resizes or rotates them means no change. At the
    distance π/2 every rotation of `q` is equally close, and `log` heads for `q` as it is given.

    In three dimensions, too, two rotations can be equally close, and `log` takes one of them.
    Parallel transport there has no closed form and is integrated. Shapes whose landmarks lie on
    one line have distances and geodesics, but no tangent space of dimension `dim`.

    Parameters
    ----------
    shape : (int, int)
        Points have shape (k, 2) or (k, 3): one row for each of k landmarks.

    Examples
    --------
    >>> M = KendallShape((3, 2))
    >>> round(float(M.dist([[0, 0], [1, 0], [0, 1]], [[0, 0], [1, 0], [0, -1]])), 4)
    1.0472
    """

    @property
    def dim(self) -> int:
        k, m = self.shape
        return (k - 1) * m - 1 - m * (m - 1) // 2

    @property
    def _means(self) -> _MeanDescent:
        return planar_means if self.shape[1] == 2 else spatial

    @operation("point")
    def project(self, x: Array) -> Array:
        """Centre the landmarks and scale them to unit size, keeping their orientation."""
        return to_preshape(x)

    def squared_dist(self, p: Array, q: Array) -> Array:
        return zero_where_equal(p, q, 2, circles.compute_squared_angle(*self._align_pair(p, q)))

    def exp(self, p: Array, v: Array) -> Array:
        p = to_preshape(p)
        v = self._rotations.project_shape_tangent(p, center_landmarks(v))
        return circles.exp(flatten_matrices(p), flatten_matrices(v)).reshape(v.shape)

    def log(self, p: Array, q: Array) -> Array:
        v = circles.log(*self._align_pair(p, q))
        return zero_where_equal(p, q, 2, v.reshape(*v.shape[:-1], *self.shape))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        p = to_preshape(p)
        return self._rotations.transport(
            p, to_preshape(q), self._rotations.project_shape_tangent(p, center_landmarks(v))
        )

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return self._rotations.to_coordinates(to_preshape(p), v)

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return self._rotations.from_coordinates(to_preshape(p), c)

    def block_dist(self, A: Any, B: Any) -> Array:
        return self._rotations.block_dist(A, B)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return self._rotations.block_squared_dist(A, B)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        """Return the mean in the orientation of the first specimen."""
        result = super().find_mean(X, weights, start)
        if self.shape[1] == 2:  # the planar descent finds its cost by cancellation
            result = result._replace(cost=matmul(weights, self.squared_dist(result.point, X)))
        return result._replace(
            point=self._rotations.align_preshape(to_preshape(X[0]), result.point)
        )

    def mean_start(self, X: Array, weights: Array) -> Array:
        A = to_preshape(X)
        return to_preshape(self._means.sum_aligned(A[weights.argmax()], A, xp.abs(weights)))

    def prepare_mean(self, X: Array) -> Any:
        return self._means.prepare_mean(to_preshape(X))

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        return self._means.mean_terms(to_preshape(p), A, weights)

    def _passes_distance_bound(self, p: Array, X: Array, weights: Array) -> Array:
        return self._rotations.is_lowest_mean(p, self.dist(p, X), weights)

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        is_lowest = self._passes_distance_bound(p, X, weights)
        if self.shape[1] == 2:
            return is_lowest
        return backend.cond(
            is_lowest,
            lambda: is_lowest,
            lambda: spatial.has_dual_certificate(p, to_preshape(X), weights),
        )


class _SineCost(KendallShape):
    """Shape space with sin² in place of the squared distance, only to be minimised."""

    def squared_dist(self, p: Array, q: Array) -> Array:
        return FullProcrustes(self.shape).squared_dist(p, q)

    def log(self, p: Array, q: Array) -> Array:
        """Return minus half the gradient of the cost, as the true logarithm is."""
        v = xp.multiply(*circles.decompose_along(*self._align_pair(p, q)))
        return v.reshape(*v.shape[:-1], *self.shape)

    def prepare_mean(self, X: Array) -> Any:
        return to_preshape(X)

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        terms = Manifold.mean_terms(self, p, A, weights)
        return terms._replace(cost=matmul(weights, self.squared_dist(p, A)))

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        if self.shape[1] == 2:  # an eigenvector that holds over half of a trace is the first
            return (matmul(weights, self.squared_dist(p, X)) < 0.5) & (weights >= 0).all()
        return self._passes_distance_bound(p, X, weights)


class FullProcrustes(_Landmarks):
    """Shapes at the full Procrustes distance: the sine of their distance in `KendallShape`.

    For planar shapes this distance is of strong negative type, so a distance covariance in it is
    never negative, and vanishes only under independence. The Fréchet mean is the full Procrustes
    mean.

    Parameters
    ----------
    shape : (int, int)
        Points are raw landmarks, as for `KendallShape`.

    Examples
    --------
    >>> M = FullProcrustes((3, 2))
    >>> round(float(M.dist([[0, 0], [1, 0], [0, 1]], [[0, 0], [1, 0], [0, -1]])), 4)
    0.866
    """

    def squared_dist(self, p: Array, q: Array) -> Array:
        orthogonal = circles.decompose_along(*self._align_pair(p, q))[1]
        return zero_where_equal(p, q, 2, dot(orthogonal, orthogonal)[..., 0])

    def dist(self, p: Array, q: Array) -> Array:
        return safe_sqrt(self.squared_dist(p, q))

    def block_dist(self, A: Any, B: Any) -> Array:
        return xp.sin(self._rotations.block_dist(A, B))

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        return _SineCost(self.shape).find_mean(X, weights, start)
