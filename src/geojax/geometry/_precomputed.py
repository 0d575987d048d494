"""Distances that were computed elsewhere."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import require_finite
from geojax._core.precision import precise
from geojax.geometry._base.space import MetricSpace

_CHECKED_TILE_SIZE = 256  # a tile and its transpose stay in cache


def _find_asymmetric_entry(D: np.ndarray, tolerance: float) -> tuple[int, int] | None:
    """Return an entry that differs from its transpose, or on the diagonal from zero."""
    size = _CHECKED_TILE_SIZE
    for i, j in itertools.combinations_with_replacement(range(0, D.shape[-1], size), 2):
        tile = D[..., i : i + size, j : j + size]
        excess = np.abs(tile - D[..., j : j + size, i : i + size].mT)
        if i == j:
            np.einsum("...ii->...i", excess)[...] = np.einsum("...ii->...i", tile)
        if excess.max() > tolerance:
            row, column = np.unravel_index(excess.argmax(), excess.shape)[-2:]
            return i + int(row), j + int(column)
    return None


@dataclasses.dataclass(frozen=True)
class Precomputed(MetricSpace):
    """The data is its own distance matrix.

    A sample has shape (n, n): symmetric, not negative, with a zero diagonal. New points, such as
    the queries of a fitted regression, are rows of distances to that sample, shape (m, n).

    Examples
    --------
    >>> Precomputed().pairwise_dist([[0, 2], [2, 0]]).tolist()
    [[0.0, 2.0], [2.0, 0.0]]
    """

    shape = ()
    sample_ndim = 2

    def dist(self, p: Array, q: Array) -> Array:
        raise TypeError("Precomputed has no distance function. Index the distance matrix instead.")

    def belongs(self, p: Array) -> Array:
        return xp.isfinite(p) & (p >= 0)

    def explain(self, p: np.ndarray) -> str:
        return f"the distance {p:g} is negative. Pass distances, not similarities."

    @precise
    def pairwise_dist(self, X: Any, Y: Any = None) -> Array:
        """Return `X` once checked: a square matrix, or with `Y` the distances to that sample."""
        if Y is None:
            return xp.array(self.check_sample(self.convert({"X": X})["X"], "X"))
        X, Y = self.convert({"X": X, "Y": Y}).values()
        return xp.array(self.check_queries(X, "X", self.check_sample(Y, "Y")))

    def check_queries(self, X: Array, name: str, sample: Array) -> Array:
        if X.ndim < 2 or X.shape[-1] != sample.shape[-1]:
            raise ValueError(
                f"{name} has shape {X.shape}, but new points need (m, {sample.shape[-1]}): "
                "one row of distances to the original samples for each."
            )
        require_finite(X, name)
        return super().check_sample(X, name)

    def check_sample(self, X: Array, name: str) -> Array:
        if X.ndim < 2 or X.shape[-2] != X.shape[-1]:
            raise ValueError(
                f"{name} has shape {X.shape}, but Precomputed needs a square distance matrix. "
                "scipy.spatial.distance.squareform expands a condensed one."
            )
        if not is_traced(X) and X.size:
            D = np.asarray(X)
            largest = D.max()
            if not (D.min() >= 0 and largest < np.inf):
                self.check_queries(X, name, X)
            if index := _find_asymmetric_entry(D, np.sqrt(np.finfo(D.dtype).eps) * largest):
                i, j = index
                fault = "is not 0" if i == j else f"differs from {name}[{j}, {i}]"
                raise ValueError(
                    f"{name}[{i}, {j}] {fault} (sample {i}). Pass a symmetric matrix of "
                    "distances with a zero diagonal."
                )
        return X

    def prepare(self, X: Array) -> Any:
        return X, xp.arange(len(X))

    def block_dist(self, A: Any, B: Any) -> Array:
        return A[0][:, B[1]]
