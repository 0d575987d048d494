"""The set of symmetric positive definite matrices, which several metrics share."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.backend import Array, stop_gradient, xp
from geojax._core.inputs import as_count
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg import symmetric
from geojax._numerics.linalg.factorizations import cholesky, eigh, get_diagonal, symmetrize
from geojax.geometry._base.manifold import Manifold
from geojax.geometry._base.operation import operation
from geojax.geometry._base.space import STORAGE_TOLERANCE


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class SPDMatrices(Manifold):
    """The set of symmetric positive definite matrices; a subclass gives it a metric.

    A subclass without fields of its own needs no dataclass decorator.
    """

    shape: tuple[int, int]

    def __init__(self, shape: Any) -> None:
        sides = tuple(shape) if np.iterable(shape) else (shape, shape)
        if len(sides) != 2 or sides[0] != sides[1]:
            raise ValueError(f"shape must be d or (d, d), that of one matrix, not {shape!r}.")
        object.__setattr__(self, "shape", (as_count(sides[0], "shape"),) * 2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.shape})"

    @property
    def dim(self) -> int:
        return self.shape[0] * (self.shape[0] + 1) // 2

    def belongs(self, p: Array) -> Array:
        # Judged as a correlation matrix, so that the units of each variable do not matter.
        scale = 1 / xp.sqrt(get_diagonal(p))
        C = p * scale[..., :, None] * scale[..., None, :]
        is_symmetric = (xp.abs(C - C.mT) <= STORAGE_TOLERANCE).all((-2, -1))
        margin = _get_singularity_threshold(p) * xp.eye(self.shape[0], dtype=p.dtype)
        return is_symmetric & (cholesky(symmetrize(C) - margin)[..., -1, -1] > 0)

    def explain(self, p: np.ndarray) -> str:
        scale = np.sqrt(np.abs(np.diag(p)))
        excess = np.abs(p - p.T) - STORAGE_TOLERANCE * np.outer(scale, scale)
        if excess.max() > 0:
            i, j = np.unravel_index(excess.argmax(), p.shape)
            return (
                f"it is not symmetric: entry [{i}, {j}] is {p[i, j]:.6g} and entry [{j}, {i}] is "
                f"{p[j, i]:.6g}. If only one triangle was stored, mirror it."
            )
        values = np.linalg.eigvalsh(p.astype(float))
        return (
            f"it is not positive definite to {p.dtype} precision: its smallest eigenvalue is "
            f"{values[0]:.3g} and its largest {values[-1]:.3g}. Check the order of its entries, "
            "drop redundant variables, or apply shrinkage with geojax.io.regularize."
        )

    def project(self, x: Array) -> Array:
        """Return the symmetric part, with eigenvalues raised to a small fraction of the largest.

        That fraction is the square root of the machine epsilon. A point is returned as it is, and
        a zero matrix is refused.
        """
        S = symmetrize(x)
        values, vectors = eigh(stop_gradient(S))
        largest = xp.abs(values).max(-1, keepdims=True)
        floor = xp.where(largest > 0, largest * get_epsilon(x) ** 0.5, np.nan)
        correction = symmetric.compose_eigendecomposition(xp.maximum(floor - values, 0), vectors)
        return xp.where(self.belongs(S)[..., None, None], S, S + correction)

    def from_noise(self, x: Array) -> Array:
        return symmetric.expm(symmetrize(x) / self.shape[0] ** 0.5)

    @operation("vector")
    def expm(self, s: Array) -> Array:
        """Return the matrix exponential of the symmetric part of `s`.

        Parameters
        ----------
        s : array_like, shape (..., d, d)

        Returns
        -------
        array, shape (..., d, d)
        """
        return symmetric.expm(symmetrize(s))

    @operation("point")
    def logm(self, p: Array) -> Array:
        """Return the matrix logarithm.

        Parameters
        ----------
        p : array_like, shape (..., d, d)

        Returns
        -------
        array, shape (..., d, d)
        """
        return symmetric.logm(symmetrize(p))


def _get_singularity_threshold(p: Array) -> float:
    """Return the eigenvalue of a correlation matrix that rounding cannot tell from zero."""
    return 4 * p.shape[-1] ** 0.5 * get_epsilon(p)
