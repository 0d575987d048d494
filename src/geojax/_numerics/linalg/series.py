"""Functions of numbers and matrices, evaluated by series so that they stay smooth everywhere."""

import functools

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp

_SQUARINGS = 20


@functools.cache
def _fit_chebyshev_series() -> np.ndarray:
    nodes = (1 + np.cos(np.arange(64) * np.pi / 32)) / 2
    return np.fft.rfft(1 / np.sinc(np.arccos(nodes) / np.pi)).real / 32


def angles_over_sines(cosines: Array) -> Array:
    """Apply cos(t) -> t / sin(t) to symmetric matrices with eigenvalues in [0, 1].

    On that interval a short Chebyshev series is exact to rounding, and a polynomial needs no
    eigenvectors, so derivatives of every order survive repeated angles.
    """
    series = _fit_chebyshev_series()[: 11 if cosines.dtype == xp.float32 else 21].astype(
        cosines.dtype
    )
    identity = xp.eye(cosines.shape[-1], dtype=cosines.dtype)
    X = 2 * cosines - identity

    def apply_clenshaw_step(
        last: tuple[Array, Array], term: Array
    ) -> tuple[tuple[Array, Array], None]:
        return (term * identity + 2 * matmul(X, last[0]) - last[1], last[0]), None

    (first, second), _ = backend.scan(apply_clenshaw_step, (xp.zeros_like(X),) * 2, series[:0:-1])
    return series[0] / 2 * identity + matmul(X, first) - second


def compute_matrix_exponential(A: Array) -> Array:
    """Return the exponential of square matrices, exact to rounding for norms up to about 1,000.

    Squaring exp(A) - I, and not exp(A), loses nothing however finely A was divided.
    """
    A = A / 2**_SQUARINGS
    square = matmul(A, A)
    excess = A + square / 2 + matmul(square, A / 6 + square / 24)
    excess = backend.fori_loop(0, _SQUARINGS, lambda _, E: 2 * E + matmul(E, E), excess)
    return xp.eye(A.shape[-1], dtype=A.dtype) + excess
