"""The affine-invariant metric on symmetric positive definite matrices."""

from collections.abc import Callable
from typing import Any

import jax

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, tensordot, xp
from geojax._numerics.elementary import (
    dot,
    floor_power_of_two,
    get_epsilon,
    log_sum,
    with_derivative_of,
    zero_where_equal,
)
from geojax._numerics.linalg.factorizations import (
    MAX_UNROLLED_DIMENSION,
    cholesky,
    congruence,
    eigh,
    get_diagonal,
    invert_lower,
    symmetrize,
)
from geojax._numerics.linalg.symmetric import (
    compose_eigendecomposition,
    eigenbasis_derivative,
    expm,
    from_vector,
    recompute_by_svd,
    to_vector,
)
from geojax.geometry._base.blocks import hash_rows, map_pairs, zero_duplicate_distances
from geojax.geometry._base.descent import MeanTerms, add_newton_step
from geojax.geometry._base.space import SquaresFirst
from geojax.geometry._spd import pencils
from geojax.geometry._spd.matrices import SPDMatrices


class SPDAffineInvariant(SPDMatrices, SquaresFirst):
    """Symmetric positive definite matrices, at the distance ``‖logm(p^-½ q p^-½)‖``.

    The distance is unchanged by any invertible mixing of the variables, and by inversion. Tangent
    vectors are symmetric matrices; of any other matrix, the symmetric part is meant.

    Parameters
    ----------
    shape : int or (int, int)
        Points have shape (d, d).

    Examples
    --------
    >>> M = SPDAffineInvariant((2, 2))
    >>> round(float(M.dist([[4, 0], [0, 1]], [[2, 1], [1, 2]])), 6)
    1.302848
    """

    convexity_radius = float("inf")
    concurrent_tiles = True

    @property
    def tile_size(self) -> int:
        d = self.shape[0]
        return 256 if d <= MAX_UNROLLED_DIMENSION else max(2, min(48, 400 // d))

    @property
    def _numpy_tile_seconds(self) -> float:
        return 2.5 if self.shape[0] < 16 else 10.0  # LAPACK dominates, so compiling only halves it

    def squared_dist(self, p: Array, q: Array) -> Array:
        def compute_without_eigenvalues(p: Array, q: Array) -> Array:
            D = pencils.squared_dist(pencils.factorize(p), pencils.factorize(q))
            return zero_where_equal(p, q, 2, D)

        return with_derivative_of(_compute_smooth_squared_dist, compute_without_eigenvalues)(
            symmetrize(p), symmetrize(q)
        )

    def exp(self, p: Array, v: Array) -> Array:
        L = cholesky(symmetrize(p))
        root = matmul(L, expm(congruence(invert_lower(L), v) / 2))
        return symmetrize(matmul(root, root.mT))

    def log(self, p: Array, q: Array) -> Array:
        p, q = symmetrize(p), symmetrize(q)
        return congruence(cholesky(p), _compute_relative_log(p, q))

    def log_coordinates(self, p: Array, q: Array) -> Array:
        return to_vector(_compute_relative_log(symmetrize(p), symmetrize(q)))

    def geodesic(self, p: Array, q: Array, t: Array) -> Array:
        p, q = symmetrize(p), symmetrize(q)
        root = matmul(cholesky(p), expm(t[..., None, None] / 2 * _compute_relative_log(p, q)))
        return symmetrize(matmul(root, root.mT))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        p, q = symmetrize(p), symmetrize(q)
        L = cholesky(p)
        root = matmul(L, expm(_compute_relative_log(p, q) / 2))
        return congruence(root, congruence(invert_lower(L), v))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return to_vector(congruence(invert_lower(cholesky(symmetrize(p))), v))

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return congruence(cholesky(symmetrize(p)), from_vector(c))

    def prepare(self, X: Array) -> Any:
        X = symmetrize(X)
        return X, pencils.factorize(stop_gradient(X)), hash_rows(X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        within = A is B
        D = with_derivative_of(
            lambda A, B: map_pairs(_compute_smooth_squared_dist, A[0], B[0]),
            lambda A, B: pencils.block_squared_dist(A[1], None if within else B[1]),
        )(A[:2], B[:2])
        return zero_duplicate_distances(D, A[2], B[2])

    def mean_start(self, X: Array, weights: Array) -> Array:
        """Average the matrices at equal determinant, and give the result that of the mean."""
        X = symmetrize(X)
        logs = pencils.compute_mean_log_eigenvalue(cholesky(X))
        average = tensordot(xp.abs(weights) * xp.exp(-logs), X)
        return average * xp.exp(
            matmul(weights, logs) - pencils.compute_mean_log_eigenvalue(cholesky(average))
        )

    def prepare_mean(self, X: Array) -> Any:
        return symmetrize(X)

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        R = invert_lower(cholesky(p))
        logs, U = _decompose_relative(p, R, A)
        # Rounding moves p by its condition number as a correlation matrix, and a logarithm by
        # that of its argument, or only by the square root of that where an SVD has found it.
        ratios = xp.exp(logs.max(-1) - logs.min(-1))
        errors = xp.where(ratios < _get_max_eigenvalue_ratio(p), ratios / 4, 0) + xp.sqrt(ratios)
        errors = matmul(xp.abs(weights), errors + xp.abs(logs).max(-1))
        gradient_tolerance = get_epsilon(p) * (xp.sum(R**2 * get_diagonal(p)) + errors)

        half_differences = (logs[:, :, None] - logs[:, None, :]) / 2
        curvatures = weights[:, None, None] * xp.where(
            half_differences == 0, 1, half_differences / xp.tanh(half_differences)
        )
        negative_gradient = to_vector(
            _sum_products(U, (weights[:, None] * logs)[:, :, None] * U.mT)
        )
        cost = matmul(weights, dot(logs, logs)[:, 0])
        return add_newton_step(
            MeanTerms(cost, negative_gradient, gradient_tolerance),
            _build_hessian(U, curvatures),
            max_norm=20,
        )


def _sum_products(U: Array, B: Array) -> Array:
    """Return the sum of U B over a stack, as one large product."""
    d = U.shape[-1]
    return matmul(U.mT.reshape(-1, d).T, B.reshape(-1, d))


def _build_hessian(U: Array, curvatures: Array) -> Callable[[Array], Array]:
    """Return the map of coordinates that sums U (bends * U' S U) U' over a stack."""
    d = U.shape[-1]

    def apply(c: Array) -> Array:
        inner = matmul(matmul(U.mT.reshape(-1, d), from_vector(c)).reshape(U.shape), U)
        return to_vector(_sum_products(U, matmul(curvatures * inner, U.mT)))

    return apply


def _get_max_eigenvalue_ratio(x: Array) -> float:
    """Return the ratio of eigenvalues beyond which `eigh` loses too much of the smallest."""
    return 2.0**16 if x.dtype == xp.float64 else 2.0**10


def _decompose_relative(p: Array, R: Array, q: Array) -> tuple[Array, Array]:
    """Return the logs of the eigenvalues of R q R', and its eigenvectors; R whitens `p`."""
    d = p.shape[-1]
    # Working on the difference keeps the digits of close pairs, and the scale those of the rest.
    scale = floor_power_of_two(2**0.5 / d * xp.sum(matmul(R.mT, R) * q, axis=(-2, -1)))[..., None]
    excess, U = eigh(congruence(R, q / scale[..., None] - p))
    inaccurate_mask = ~(_get_max_eigenvalue_ratio(p) * (1 + excess.min(-1)) > 1 + excess.max(-1))
    logs = log_sum(1, excess) + xp.log(scale)
    return recompute_by_svd(logs, U, inaccurate_mask, lambda R, q: matmul(R, cholesky(q)), R, q)


@backend.custom_jvp
def _compute_relative_log(p: Array, q: Array) -> Array:
    """Return logm(R q R'), where R inverts the Cholesky factor of `p`."""
    return compose_eigendecomposition(*_decompose_relative(p, invert_lower(cholesky(p)), q))


@_compute_relative_log.defjvp
def _(points: Any, tangents: Any) -> Any:
    p, q = stop_gradient(points)
    logs, U = _decompose_relative(p, invert_lower(cholesky(p)), q)

    def diagonalize(p: Array, q: Array) -> Array:
        return congruence(matmul(U.mT, invert_lower(cholesky(p))), q)

    H = jax.jvp(diagonalize, points, tangents)[1]
    return _compute_relative_log(*points), eigenbasis_derivative(
        logs, U, lambda: _compute_relative_log(*points), H
    )


def _compute_smooth_squared_dist(p: Array, q: Array) -> Array:
    return xp.sum(_compute_relative_log(p, q) ** 2, axis=(-2, -1))
