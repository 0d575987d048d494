"""Rotations."""

import dataclasses
import functools
from typing import Any

import numpy as np

from geojax._core.backend import Array, matmul, stop_gradient, tensordot, xp
from geojax._core.inputs import as_count
from geojax._core.precision import precise
from geojax._numerics.elementary import dot, with_derivative_of, zero_where_equal
from geojax._numerics.linalg.polar import polar
from geojax._numerics.linalg.series import compute_matrix_exponential
from geojax._numerics.linalg.svd import determinant
from geojax.geometry._base.blocks import compute_squared_euclidean, map_pairs
from geojax.geometry._base.descent import MeanTerms
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.operation import get_batch_shape, require_points
from geojax.geometry._base.space import STORAGE_TOLERANCE, SquaresFirst
from geojax.geometry._formulas import great_circles as circles
from geojax.geometry._rotations.angles import (
    antisymmetrize,
    compute_rotation_log,
    compute_rotation_vector,
    sum_squared_angles,
    to_quaternion,
)
from geojax.geometry._torus import Torus


def _compute_orthogonality_error(p: Array) -> Array:
    return matmul(p.mT, p) - xp.eye(p.shape[-1], dtype=p.dtype)


def _reorthogonalize(p: Array) -> Array:
    """Return the rotation nearest to a matrix that is one to within the storage tolerance."""
    error = _compute_orthogonality_error(p)
    square = matmul(error, error)
    return p + matmul(p, 3 / 8 * square - error / 2 - 5 / 16 * matmul(square, error))


@dataclasses.dataclass(frozen=True, repr=False)
class SpecialOrthogonal(Manifold, SquaresFirst):
    """Rotations of R^n, at the distance of the angle between them.

    For n > 3 a rotation turns several planes, and the distance is the root sum of their squared
    angles; for every n it is ``‖logm(p' q)‖ / √2``. A tangent vector at `p` is `p` times a
    skew-symmetric matrix; of any other matrix, the part of that form is meant. For n = 3 its
    coordinates are a rotation vector in the axes of `p`.

    The cut locus holds the half turns, which can go either way round: `log` and `transport` take
    one of those shortest geodesics, always the same for the same arrays.

    Parameters
    ----------
    n : int
        Points have shape (n, n).

    Examples
    --------
    >>> from scipy.spatial.transform import Rotation
    >>> M = SpecialOrthogonal(3)
    >>> p, q = M.from_scipy(Rotation.from_rotvec([[0, 0, 0.5], [0, 0, 1.5]]))
    >>> M.to_scipy(M.geodesic(p, q, 0.5)).as_rotvec().round(6).tolist()
    [0.0, 0.0, 1.0]
    """

    n: int

    convexity_radius = np.pi / 2
    concurrent_tiles = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", as_count(self.n, "n", at_least=2))
        object.__setattr__(self, "shape", (self.n, self.n))

    @property
    def dim(self) -> int:
        return self.n * (self.n - 1) // 2

    @property
    def tile_size(self) -> int:
        return 512 if self.n <= 3 else max(4, 384 // self.n)

    def from_scipy(self, rotation: Any) -> np.ndarray:
        """Convert SciPy's rotations to points of ``SpecialOrthogonal(3)``.

        Parameters
        ----------
        rotation : scipy.spatial.transform.Rotation

        Returns
        -------
        array, shape (..., 3, 3)
        """
        self._require_three_dimensions()
        if not hasattr(rotation, "as_quat"):
            raise TypeError(
                f"rotation must be a scipy.spatial.transform.Rotation, not {type(rotation)}. "
                "Make one with Rotation.from_quat, from_euler or from_rotvec."
            )
        return rotation.as_matrix()

    @precise
    def to_scipy(self, p: Any) -> Any:
        """Convert points of ``SpecialOrthogonal(3)`` to SciPy's rotations.

        Parameters
        ----------
        p : array_like, shape (3, 3) or (n, 3, 3)

        Returns
        -------
        scipy.spatial.transform.Rotation
        """
        from scipy.spatial.transform import Rotation

        self._require_three_dimensions()
        p = self.convert({"p": p})["p"]
        get_batch_shape(self, p, "p", self.shape)
        require_points(self, p, "p")
        return Rotation.from_matrix(np.array(p))

    def _require_three_dimensions(self) -> None:
        if self.n != 3:
            raise ValueError(f"SciPy's rotations are those of SpecialOrthogonal(3), not of {self}.")

    def belongs(self, p: Array) -> Array:
        orthogonal = xp.all(
            xp.abs(_compute_orthogonality_error(p)) <= 2 * STORAGE_TOLERANCE, axis=(-2, -1)
        )
        return orthogonal & (determinant(stop_gradient(p)) > 0)

    def explain(self, p: np.ndarray) -> str:
        error = np.abs(p.T @ p - np.eye(self.n)).max()
        if error > 2 * STORAGE_TOLERANCE:
            return (
                f"its columns are not orthonormal: p'p differs from the identity by {error:.3g}. "
                f"{self}.project gives the nearest rotation."
            )
        return "it is a reflection, with determinant -1. Change the sign of one column."

    def project(self, x: Array) -> Array:
        """Return the nearest rotation in the Frobenius norm to a matrix that is not zero."""
        return xp.where((x == 0).all((-2, -1), keepdims=True), np.nan, polar(x, True))

    @property
    def _coordinate_indices(self) -> Any:
        """The row and column of each coordinate in a skew matrix."""
        return ([2, 0, 1], [1, 2, 0]) if self.n == 3 else np.tril_indices(self.n, -1)

    def _build_skew_matrix(self, c: Array) -> Array:
        index, sign = np.zeros(self.shape, np.int32), np.zeros(self.shape, c.dtype)
        index[self._coordinate_indices], sign[self._coordinate_indices] = np.arange(self.dim), 1
        return c[..., index + index.T] * (sign - sign.T)

    def _exponentiate(self, c: Array) -> Array:
        """Return the exponential of coordinates at the identity."""
        if self.n > 3:
            return compute_matrix_exponential(self._build_skew_matrix(c))
        zero = xp.zeros_like(c[..., :1])
        one = xp.concatenate([zero + 1, xp.zeros_like(c)], axis=-1)
        half = circles.exp(one, xp.concatenate([zero, c / 2], axis=-1))
        K = self._build_skew_matrix(half[..., 1:])
        return xp.eye(self.n, dtype=c.dtype) + 2 * (half[..., :1, None] * K + matmul(K, K))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return antisymmetrize(matmul(_reorthogonalize(p).mT, v))[..., *self._coordinate_indices]

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return matmul(_reorthogonalize(p), self._build_skew_matrix(c))

    def exp(self, p: Array, v: Array) -> Array:
        return matmul(_reorthogonalize(p), self._exponentiate(self.to_coordinates(p, v)))

    def log(self, p: Array, q: Array) -> Array:
        return self.from_coordinates(p, self.log_coordinates(p, q))

    def log_coordinates(self, p: Array, q: Array) -> Array:
        return zero_where_equal(
            p, q, 2, self._compute_log_between(self.prepare(p), self.prepare(q))
        )

    def squared_dist(self, p: Array, q: Array) -> Array:
        c = self.log_coordinates(p, q)
        return dot(c, c)[..., 0]

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        half = self._exponentiate(self.log_coordinates(p, q) / 2)
        return matmul(
            _reorthogonalize(p), half, self._build_skew_matrix(self.to_coordinates(p, v)), half
        )

    def prepare(self, X: Array) -> Any:
        """Return the angle for n = 2, a quaternion for n = 3, and otherwise the matrix."""
        X = _reorthogonalize(X)
        return (
            xp.arctan2(X[..., 1, :1], X[..., 0, :1])
            if self.n == 2
            else to_quaternion(X)
            if self.n == 3
            else X
        )

    def _compute_log_between(self, a: Array, b: Array) -> Array:
        """Return the coordinates of the logarithm between prepared points."""
        if self.n == 2:
            return Torus(1).log(a, b)
        if self.n == 3:
            return compute_rotation_vector(a, b)
        return compute_rotation_log(matmul(a.mT, b))[..., *self._coordinate_indices]

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        if self.n == 2:
            return Torus(1).block_squared_dist(A, B)
        if self.n == 3:
            near, far = compute_squared_euclidean(A, B), compute_squared_euclidean(A, -B)
            return 4 * circles.compute_squared_angle_from(xp.abs(far - near) / 4, near * far / 4)
        smooth = functools.partial(
            map_pairs, lambda a, b: xp.sum(self._compute_log_between(a, b) ** 2, -1)
        )
        return with_derivative_of(smooth, functools.partial(map_pairs, sum_squared_angles))(A, B)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        if self.n > 2:
            return super().find_mean(X, weights, start)
        angle, *rest = Torus(1).find_mean(self.prepare(X), weights)
        return self._exponentiate(angle), *rest

    def mean_start(self, X: Array, weights: Array) -> Array:
        return polar(tensordot(weights, X), True)

    def prepare_mean(self, X: Array) -> Any:
        return self.prepare(X) if self.n == 3 else X

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        if self.n != 3:
            return super().mean_terms(p, A, weights)
        logs = compute_rotation_vector(self.prepare(p), A)  # those of a sphere of radius 2
        terms = circles.mean_terms(logs / 2, weights, lambda v: 2 * v)
        return terms._replace(cost=4 * terms.cost, gradient_tolerance=2 * terms.gradient_tolerance)

    def is_lowest_mean(self, p: Array, X: Array, weights: Array) -> Array:
        return circles.is_lowest_mean(self.dist(p, X), weights)  # no angle exceeds the distance
