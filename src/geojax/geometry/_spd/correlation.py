"""Correlation matrices of full rank."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.factorizations import get_diagonal, symmetrize
from geojax._numerics.linalg.symmetric import expm, linearize_expm, logm, logm_derivative
from geojax._numerics.solvers import solve_conjugate_gradient
from geojax.geometry._base.flat import FlatManifold
from geojax.geometry._base.space import STORAGE_TOLERANCE
from geojax.geometry._spd.log_euclidean import SPDLogEuclidean
from geojax.geometry._spd.matrices import SPDMatrices

_MAX_STEPS = 200


def _standardize(P: Array) -> Array:
    scale = 1 / xp.sqrt(xp.diagonal(P, axis1=-2, axis2=-1))
    C = symmetrize(P) * (scale[..., :, None] * scale[..., None, :])
    return xp.where(np.eye(P.shape[-1], dtype=bool), 1, C)


def _build_off_diagonal(c: Array) -> Array:
    """Return the symmetric matrices with a zero diagonal that have the coordinates `c`."""
    d = math.isqrt(2 * c.shape[-1]) + 1
    index = np.zeros((d, d), np.int32)
    index[np.triu_indices(d, 1)] = np.arange(c.shape[-1])
    return xp.where(np.eye(d, dtype=bool), 0, c[..., index + index.T] * 0.5**0.5)


def _embed_diagonal(x: Array) -> Array:
    return x[..., None] * xp.eye(x.shape[-1], dtype=x.dtype)


def _solve_diagonal_change(derivative: Callable[[Array], Array], change: Array) -> Array:
    """Return the diagonal matrices along which the exponential's diagonal changes by `change`."""

    def solve(apply: Callable[[Array], Array], b: Array) -> Array:
        return solve_conjugate_gradient(apply, b, get_epsilon(b), 2 * b.shape[-1] + 20, axis=-1)

    def apply(x: Array) -> Array:
        return get_diagonal(derivative(_embed_diagonal(x)))

    return _embed_diagonal(backend.custom_linear_solve(apply, change, solve))


def _compute_velocity(C: Array, c: Array) -> Array:
    derivative, H = linearize_expm(logm(C)), _build_off_diagonal(c)
    V = derivative(H - _solve_diagonal_change(derivative, get_diagonal(derivative(H))))
    return xp.where(np.eye(C.shape[-1], dtype=bool), 0, V)


@backend.custom_jvp
def _invert_off_log(c: Array) -> Array:
    """Find the one diagonal of the logarithm that gives each matrix a diagonal of ones.

    Subtracting the logarithm of the diagonal always converges (Archakov and Hansen, 2021), but
    slowly, so Newton's method takes over when close.
    """

    def take_step(state: Any) -> Any:
        S, _, step_count = state
        diagonal = get_diagonal(expm(S))
        excess = xp.log(diagonal)
        error = xp.abs(excess).max(-1, keepdims=True)
        newton = _solve_diagonal_change(
            linearize_expm(S), xp.where(error < 1, diagonal * excess, 0)
        )
        step = xp.where(error[..., None] < 1, newton, _embed_diagonal(excess))
        return S - step, (error > get_epsilon(c) ** 0.5 / 8).any(), step_count + 1

    start = _build_off_diagonal(c), xp.array(True), 0
    S = backend.while_loop(lambda s: s[1] & (s[2] < _MAX_STEPS), take_step, start)[0]
    return _standardize(expm(S))


_invert_off_log.defjvps(lambda change, C, _: _compute_velocity(C, change))


class Correlation(SPDMatrices, FlatManifold):
    """Correlation matrices of full rank, with the off-log metric.

    The distance is the Frobenius norm of ``logm(p) - logm(q)`` without its diagonal. It extends
    Fisher's z transform to matrices, and does not depend on the order of the variables. Means and
    geodesics keep the unit diagonal. The space is flat and has no cut locus. Tangent vectors are
    symmetric with a zero diagonal; what only rescales the variables means no change.

    Parameters
    ----------
    shape : int or (int, int)
        Points have shape (d, d).

    Examples
    --------
    >>> M = Correlation(2)
    >>> M.geodesic([[1, 0], [0, 1]], [[1, 0.8], [0.8, 1]], 0.5).round(12).tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """

    slow_chart = True

    def __init__(self, shape: Any) -> None:
        super().__init__(shape)
        as_count(self.shape[0], "The number of variables", at_least=2)

    @property
    def dim(self) -> int:
        return self.shape[0] * (self.shape[0] - 1) // 2

    def belongs(self, p: Array) -> Array:
        unit = xp.abs(xp.diagonal(p, axis1=-2, axis2=-1) - 1) <= STORAGE_TOLERANCE
        return unit.all(-1) & super().belongs(p)

    def explain(self, p: np.ndarray) -> str:
        i = np.abs(np.diag(p) - 1).argmax()
        if abs(p[i, i] - 1) <= STORAGE_TOLERANCE:
            return super().explain(p)
        return (
            f"its diagonal entry [{i}, {i}] is {p[i, i]:.6g}, not 1. Restore it if it was "
            f"blanked, or turn covariances into correlations with {self}.project."
        )

    def project(self, x: Array) -> Array:
        """Return the correlation matrix of a covariance, first made positive definite."""
        return _standardize(SPDLogEuclidean(self.shape).project(x))

    def from_noise(self, x: Array) -> Array:
        return _standardize(super().from_noise(x))

    def chart(self, p: Array) -> Array:
        i, j = np.triu_indices(self.shape[0], 1)
        return logm(_standardize(p))[..., i, j] * 2**0.5

    def unchart(self, c: Array) -> Array:
        return _invert_off_log(c)

    def to_coordinates(self, p: Array, v: Array) -> Array:
        C, scale = _standardize(p), 1 / xp.sqrt(get_diagonal(p))
        V = symmetrize(v) * (scale[..., :, None] * scale[..., None, :])
        dC = V - C * (get_diagonal(V)[..., :, None] + get_diagonal(V)[..., None, :]) / 2
        return logm_derivative(C, dC)[..., *np.triu_indices(self.shape[0], 1)] * 2**0.5

    def from_coordinates(self, p: Array, c: Array) -> Array:
        return _compute_velocity(_standardize(p), c)
