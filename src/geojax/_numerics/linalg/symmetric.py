"""Functions of symmetric matrices, with derivatives of every order at repeated eigenvalues.

No eigenvector is ever differentiated. A first derivative is an elementwise product in the
eigenbasis, declared to JAX as the solution of a linear equation whose own terms are smooth;
higher derivatives follow from that equation, and cost nothing until they are asked for.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import get_broadcast_matrix, recompute_masked_rows
from geojax._numerics.elementary import floor_power_of_two, get_epsilon, log_sum
from geojax._numerics.linalg.factorizations import (
    cholesky,
    congruence,
    eigh,
    get_diagonal,
    symmetrize,
)
from geojax._numerics.linalg.svd import svd


def compose_eigendecomposition(values: Array, vectors: Array) -> Array:
    """Return the symmetric matrices with these eigenvalues and eigenvectors."""
    return symmetrize(matmul(vectors * values[..., None, :], vectors.mT))


@functools.cache
def _get_triangle_indices(d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and columns of the upper triangle, and each entry's index in that list."""
    # JAX caches an array's converted type, so a shared one must be the same in both precisions.
    i, j = np.array(np.triu_indices(d), np.int32)
    index = np.zeros((d, d), np.int32)
    index[i, j] = index[j, i] = np.arange(len(i))
    return i, j, index


def to_vector(S: Array) -> Array:
    """Return the upper triangle by rows, weighted so as to keep the Frobenius norm."""
    i, j, _ = _get_triangle_indices(S.shape[-1])
    return (S[..., i, j] + S[..., j, i]) * np.where(i == j, 0.5, 0.5**0.5).astype(S.dtype)


def from_vector(c: Array) -> Array:
    """Invert `to_vector`."""
    d = math.isqrt(2 * c.shape[-1])
    return c[..., _get_triangle_indices(d)[2]] * np.where(np.eye(d), 1, 0.5**0.5).astype(c.dtype)


@backend.custom_jvp
def expm(S: Array) -> Array:
    """Return the exponential of symmetric matrices."""
    values, vectors = eigh(S)
    return compose_eigendecomposition(xp.exp(values), vectors)


@backend.custom_jvp
def logm(P: Array) -> Array:
    """Return the logarithm of positive definite matrices."""
    logs, vectors, scale = _log_eigh(P)
    # The units go straight to the diagonal, where they cannot round the other entries.
    return compose_eigendecomposition(logs, vectors) + xp.log(scale)[..., None] * xp.eye(
        P.shape[-1], dtype=P.dtype
    )


def solve_lyapunov(P: Array, H: Array) -> Array:
    """Return the X with P X + X P = H, for a positive definite P and a symmetric H."""
    logs, U, scale = _log_eigh(stop_gradient(P))
    values = scale * xp.exp(logs)

    def apply(X: Array) -> Array:
        D = congruence(U.mT, P)
        return matmul(D, X) + matmul(X, D)

    slopes = 1 / (values[..., :, None] + values[..., None, :])
    return congruence(U, _solve_diagonal(apply, congruence(U.mT, H), slopes))


def linearize_expm(S: Array) -> Callable[[Array], Array]:
    """Return the derivative of `expm` at `S`, as a function of the direction."""
    logs, U = eigh(stop_gradient(S))
    slopes = _compute_exp_divided_differences(logs)

    def apply_inverse(Y: Array) -> Array:
        return _solve_diagonal(
            lambda X: _integrate_exp_derivative(congruence(U.mT, S), X), Y, 1 / slopes
        )

    return lambda H: congruence(U, _solve_diagonal(apply_inverse, congruence(U.mT, H), slopes))


def logm_derivative(P: Array, H: Array) -> Array:
    """Return the derivative of `logm` at `P` along `H`."""
    logs, U, scale = _log_eigh(stop_gradient(P))
    scale = scale[..., None]
    return eigenbasis_derivative(logs, U, lambda: logm(P / scale), congruence(U.mT, H / scale))


def eigenbasis_derivative(logs: Array, U: Array, logarithm: Callable[[], Array], H: Array) -> Array:
    """Return the derivative of a matrix logarithm along U H U'.

    ``logarithm()`` computes it differentiably, and has the eigenvalues `logs` and eigenvectors `U`.
    """

    def apply(X: Array) -> Array:
        return _integrate_exp_derivative(congruence(U.mT, logarithm()), X)

    return congruence(U, _solve_diagonal(apply, H, 1 / _compute_exp_divided_differences(logs)))


expm.defjvps(lambda H, _, S: linearize_expm(S)(H))
logm.defjvps(lambda H, _, P: logm_derivative(P, H))


def _log_eigh(P: Array) -> tuple[Array, Array, Array]:
    """Return the logs of the eigenvalues of P / s, the eigenvectors, and s, a power of two."""
    scale = floor_power_of_two(get_diagonal(P).max(-1, keepdims=True))
    P = P / scale[..., None]
    values, U = eigh(P)
    inaccurate_mask = ~(values.min(-1) > get_epsilon(P) ** 0.5 * values.max(-1))
    return *recompute_by_svd(log_sum(0, values), U, inaccurate_mask, cholesky, P), scale


def recompute_by_svd(
    logs: Array, U: Array, inaccurate_mask: Array, factor: Callable[..., Array], *matrices: Array
) -> tuple[Array, Array]:
    """Recompute the masked log-eigenvalues and eigenvectors of F F', where F = factor(*matrices).

    The small eigenvalues then lose only the square root of the condition number.
    """
    d = U.shape[-1]

    def decompose_row(i: Array) -> tuple[Array, Array]:
        rows = (get_broadcast_matrix(A, inaccurate_mask.shape, i) for A in matrices)
        vectors, values, _ = svd(factor(*rows), ordered=True)
        return 2 * xp.log(values), vectors

    stacks = logs.reshape(-1, d), U.reshape(-1, d, d)
    stacks = recompute_masked_rows(stacks, inaccurate_mask.ravel(), decompose_row)
    return stacks[0].reshape(logs.shape), stacks[1].reshape(U.shape)


def _solve_diagonal(apply: Callable[[Array], Array], B: Array, slopes: Array) -> Array:
    """Return ``slopes * B``, as the solution of ``apply(X) = B``."""
    return backend.custom_linear_solve(apply, B, lambda _, B: slopes * B)


def _compute_exp_divided_differences(x: Array) -> Array:
    """Return the divided differences of exp between all pairs of `x`."""
    gap = xp.abs(x[..., :, None] - x[..., None, :])
    y = xp.exp(x)
    ratio = xp.where(gap == 0, 1, -xp.expm1(-gap) / gap)
    return xp.maximum(y[..., :, None], y[..., None, :]) * ratio


def _integrate_exp_derivative(S: Array, H: Array) -> Array:
    """Integrate exp(tS) H exp((1 - t)S) over [0, 1]: the derivative of `expm`, smooth in `S`."""
    nodes, weights = (x.astype(S.dtype)[:, None, None] for x in np.polynomial.legendre.leggauss(24))
    powers = expm((1 + nodes) / 2 * S[..., None, :, :])
    terms = matmul(powers, H[..., None, :, :], xp.flip(powers, -3))
    return xp.sum(weights / 2 * terms, axis=-3)
