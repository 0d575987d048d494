"""The Bures-Wasserstein metric: Cholesky factors up to an orthogonal matrix on the right."""

import functools
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, einsum, matmul, tensordot, xp
from geojax._numerics.elementary import floor_power_of_two, get_epsilon, with_derivative_of
from geojax._numerics.linalg.factorizations import cholesky, congruence, eigh, symmetrize
from geojax._numerics.linalg.svd import singular_values, svd
from geojax._numerics.linalg.symmetric import (
    compose_eigendecomposition,
    from_vector,
    solve_lyapunov,
    to_vector,
)
from geojax.geometry._base.blocks import get_cancellation_threshold, map_pairs, refine_distances
from geojax.geometry._base.descent import MeanTerms, add_newton_step, convert_vectors
from geojax.geometry._base.space import SquaresFirst
from geojax.geometry._formulas.procrustes_blocks import compute_squared_procrustes_distances
from geojax.geometry._formulas.quotient import (
    compute_procrustes_step,
    compute_squared_procrustes_distance,
    project_horizontal,
    transport_along,
)
from geojax.geometry._spd.matrices import SPDMatrices


def _factorize(p: Array) -> Array:
    return cholesky(symmetrize(p))


_compute_step = functools.partial(compute_procrustes_step, proper=False)
_compute_squared_distance = functools.partial(compute_squared_procrustes_distance, proper=False)


def _compute_velocity(L: Array, step: Array) -> Array:
    """Return the velocity of L L'."""
    return 2 * symmetrize(matmul(step, L.mT))


def _squared_norm(A: Array) -> Array:
    return xp.sum(A * A, axis=(-2, -1))


def _compute_squared_distances(A: Array, B: Array) -> Array:
    """Return the squared distances between two blocks of factors. It is not differentiable."""
    if A.shape[-1] == 1:
        return (A[:, 0] - B[:, 0].T) ** 2
    if A.shape[-1] <= 3:  # the determinants are positive, so the best R is a rotation
        margins = [(0, 0), *[(0, 3 - A.shape[-1])] * 2]
        return compute_squared_procrustes_distances(xp.pad(A, margins), xp.pad(B, margins), (A, B))
    size = _squared_norm(A)[:, None] + _squared_norm(B)
    D = size - 2 * map_pairs(lambda L, K: singular_values(matmul(L.mT, K)).sum(-1), A, B)
    return refine_distances(
        D, get_cancellation_threshold(D) * size > D, _compute_squared_distance, A, B
    )


def _compute_root_sums(values: Array) -> Array:
    values = xp.maximum(values, get_epsilon(values) ** 2 * values.max(-1, keepdims=True))
    return xp.sqrt(2 * (values[..., None] + values[..., None, :]))


@functools.partial(backend.custom_jvp, nondiff_argnums=(0,))
def _rescale(power: int, P: Array, V: Array) -> Array:
    """Multiply V, in the eigenbasis of P, by sqrt(2 (λi + λj)) to the `power` 1 or -1."""
    values, U = eigh(P)
    return congruence(U, congruence(U.mT, V) * _compute_root_sums(values) ** power)


@_rescale.defjvp
def _rescale_jvp(power: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    values, U = eigh(primals[0])
    V, dP, dV = (congruence(U.mT, A) for A in (primals[1], *tangents))
    roots = _compute_root_sums(values)
    a, b = roots[..., :, None, :], roots[..., None, :, :]
    slopes = 2 / (a + b) if power == 1 else -2 / (a + b) / a / b
    change = dV * roots**power + 2 * einsum("...ik,...kj,...ikj->...ij", dP, V, slopes)
    return _rescale(power, *primals), congruence(U, change)


class SPDBuresWasserstein(SPDMatrices, SquaresFirst):
    """Covariances, at the 2-Wasserstein distance between the centred Gaussians that have them.

    The squared distance is ``tr(p + q - 2 sqrtm(sqrtm(p) q sqrtm(p)))``. It has the units of the
    variables, and small eigenvalues count for little. Tangent vectors are symmetric matrices; of
    any other matrix, the symmetric part is meant.

    Any two points have one shortest geodesic, so there is no cut locus. But singular matrices lie
    at a finite distance: a geodesic that is extended far enough touches one and rebounds, and from
    there on `log` no longer inverts `exp`. Parallel transport has no closed form and is integrated.

    Parameters
    ----------
    shape : int or (int, int)
        Points have shape (d, d).

    Examples
    --------
    >>> round(float(SPDBuresWasserstein(2).dist([[1, 0], [0, 1]], [[16, 0], [0, 25]])), 6)
    5.0
    """

    convexity_radius = np.inf  # the sum of squared distances is convex in the matrix's entries
    concurrent_tiles = True

    @property
    def tile_size(self) -> int:
        return 256 if self.shape[0] <= 3 else max(4, 384 // self.shape[0])

    def squared_dist(self, p: Array, q: Array) -> Array:
        return _compute_squared_distance(_factorize(p), _factorize(q))

    def exp(self, p: Array, v: Array) -> Array:
        L = _factorize(p)
        L = L + matmul(solve_lyapunov(symmetrize(p), v), L)
        return symmetrize(matmul(L, L.mT))

    def log(self, p: Array, q: Array) -> Array:
        L = _factorize(p)
        return _compute_velocity(L, _compute_step(L, _factorize(q)))

    def transport(self, p: Array, q: Array, v: Array) -> Array:
        L = _factorize(p)
        step, lifted = _compute_step(L, _factorize(q)), matmul(solve_lyapunov(symmetrize(p), v), L)
        return _compute_velocity(L + step, transport_along(L, step, lifted))

    def to_coordinates(self, p: Array, v: Array) -> Array:
        return to_vector(_rescale(-1, symmetrize(p), v))

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return _rescale(1, symmetrize(p), from_vector(c))

    def prepare(self, X: Array) -> Any:
        return _factorize(X)

    def block_squared_dist(self, A: Any, B: Any) -> Array:
        return with_derivative_of(
            functools.partial(map_pairs, _compute_squared_distance), _compute_squared_distances
        )(A, B)

    def find_mean(self, X: Array, weights: Array, start: Array | None = None) -> Any:
        scale = floor_power_of_two(matmul(xp.abs(weights), xp.trace(X, axis1=1, axis2=2)))
        first = None if start is None else start / scale
        point, variance, *rest = super().find_mean(X / scale, weights, first)
        return scale * point, scale * variance, *rest

    def mean_start(self, X: Array, weights: Array) -> Array:
        """Shrink the arithmetic mean, which makes it right to second order in the spread."""
        weights = xp.maximum(weights, 0) / xp.maximum(weights, 0).sum()
        P = symmetrize(tensordot(weights, X))
        steps = matmul(solve_lyapunov(P, X - P), _factorize(P))
        values, U = eigh(solve_lyapunov(P, 2 * einsum("n,nik,njk->ij", weights, steps, steps)))
        return congruence(compose_eigendecomposition((1 + xp.abs(values)) ** -0.5, U), P)

    def prepare_mean(self, X: Array) -> Any:
        return _factorize(X)

    def mean_terms(self, p: Array, A: Any, weights: Array) -> MeanTerms:
        L = _factorize(p)
        U, values, V = svd(matmul(A.mT, L))
        rotated = matmul(U.mT, A.mT)
        steps = matmul(rotated.mT, V.mT) - L
        rows = rotated.reshape(-1, len(L))  # of all the samples, for products that sum over them
        inverse_sums = weights[:, None, None] / (values[:, :, None] + values[:, None, :])

        def apply_hessian(W: Array) -> Array:
            """Return the derivative of the gradient along W, with each factor realigned."""
            cross_product = matmul(matmul(rows, W).reshape(V.shape), V)
            rates = cross_product - cross_product.mT
            rates *= inverse_sums
            rotation_term = matmul(rows.T, matmul(rates, V.mT).reshape(rows.shape))
            return W - project_horizontal(L, rotation_term)

        def express_in_coordinates(W: Array) -> Array:
            return self.to_coordinates(p, _compute_velocity(L, W))

        cost, negative_gradient = matmul(weights, _squared_norm(steps)), tensordot(weights, steps)
        gradient_tolerance = 4 * get_epsilon(p) * matmul(xp.abs(weights), xp.sqrt(_squared_norm(A)))
        terms = add_newton_step(
            MeanTerms(cost, negative_gradient, gradient_tolerance), apply_hessian, 0.5
        )
        return convert_vectors(terms, express_in_coordinates)
