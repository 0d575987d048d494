"""The inner products of n responses, held as coordinates or as a Gower matrix."""

import math

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._core.jobs import track_progress
from geojax._core.results import PyTree
from geojax.learning._resampling.schemes import draw_signs, require_resample_memory

_MAX_TILE_ELEMENTS = 2**21
_MAX_STRIP_COUNT = 16
_MIN_STRIP_ROWS = 128
_DENSE_ROWS_PER_FEATURE = 1.5  # below this ratio, the upper triangle of an n × n form is cheaper
_MAX_DENSE_ROWS = 20_000
_RANK_TOLERANCE = 1e-13
_COORDINATE_TOLERANCE = 1e-26
_MATRIX_TOLERANCE = 1e-14


class InnerProducts(PyTree):
    """The symmetric (n, n) matrix ``G = matrix + left @ right.T``.

    For coordinates `matrix` is None and `right` is `left`, so that G is never formed.
    """

    matrix: Array
    left: Array
    right: Array

    @classmethod
    def from_coordinates(cls, coordinates: np.ndarray) -> "InnerProducts":
        """Wrap responses of shape (n, d)."""
        return cls(None, coordinates, coordinates)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "InnerProducts":
        """Wrap a matrix of inner products, which may be indefinite."""
        return cls(matrix, np.zeros((len(matrix), 0)), np.zeros((len(matrix), 0)))

    def __len__(self) -> int:
        return len(self.left)

    def get_diagonal(self) -> np.ndarray:
        """Return the squared length of each response."""
        diagonal = np.einsum("ij,ij->i", self.left, self.right)
        return diagonal if self.matrix is None else diagonal + self.matrix.diagonal()

    def get_rounding_level(self) -> float:
        """Return the sum of squares below which a part of this one is rounding error."""
        tolerance = _COORDINATE_TOLERANCE if self.matrix is None else _MATRIX_TOLERANCE
        return tolerance * float(np.abs(self.get_diagonal()).sum())

    def get_blocks(self, rows: np.ndarray) -> np.ndarray:
        """Return G within each set of rows, from indices (..., m) to blocks (..., m, m)."""
        blocks = self.left[rows] @ self.right[rows].mT
        if self.matrix is None:
            return blocks
        return blocks + self.matrix[rows[..., None], rows[..., None, :]]

    def multiply(self, columns: np.ndarray) -> np.ndarray:
        """Return ``G @ columns``."""
        products = self.left @ (self.right.T @ columns)
        return products if self.matrix is None else products + self.matrix @ columns

    def compute_sum_of_squares(self, columns: np.ndarray, products: Array = None) -> float:
        """Return the trace of ``columns.T @ G @ columns``.

        `products` is ``G @ columns``, if that is known. It saves a pass over `matrix`.
        """
        if self.matrix is None:
            return float(np.sum((columns.T @ self.left) ** 2))
        return float(np.sum(columns * (self.multiply(columns) if products is None else products)))

    def sum_blocks(self, groups: np.ndarray) -> np.ndarray:
        """Return the squared length of the sum of the responses in each group."""
        sums = np.sum(sum_within(self.left, groups) * sum_within(self.right, groups), axis=1)
        if self.matrix is None:
            return sums
        rows = sum_within(self.matrix, groups)
        return sums + np.bincount(groups, rows[groups, np.arange(len(groups))])

    def combine_rows(self, rows: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the inner products of the weighted sums of `rows` in each of their `groups`."""

        def combine(values: np.ndarray) -> np.ndarray:
            return sum_within(weights[:, None] * values, groups)

        products = combine(self.left[rows]) @ combine(self.right[rows]).T
        if self.matrix is None:
            return products
        return products + combine(combine(self.matrix[np.ix_(rows, rows)]).T)

    def project_out(self, basis: np.ndarray, products: Array = None) -> "InnerProducts":
        """Return the inner products of the residuals from an orthonormal `basis`."""
        if self.matrix is None:
            return self.from_coordinates(self.left - basis @ (basis.T @ self.left))
        products = self.multiply(basis) if products is None else products
        products = basis @ (basis.T @ products) / 2 - products
        left, right = (
            np.hstack([self.left, basis, products]),
            np.hstack([self.right, products, basis]),
        )
        return InnerProducts(self.matrix, left, right)

    def center_within(self, groups: np.ndarray) -> "InnerProducts":
        """Subtract the mean of each group of rows. Rows of group -1 are kept."""
        if self.matrix is None:
            return self.from_coordinates(center_within(self.left, groups))
        matrix = center_within(center_within(self.matrix, groups).T, groups)
        return InnerProducts(matrix, *(center_within(x, groups) for x in (self.left, self.right)))


def sum_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the sum of the rows in each group. Every group from 0 to the largest must occur."""
    order, sizes = np.argsort(groups, stable=True), np.bincount(groups)
    return np.add.reduceat(values[order], np.cumsum(sizes) - sizes)


def center_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Subtract from each row of (n, k) `values` the mean of its group, unless that is -1."""
    labels, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = sum_within(values, codes) * ((labels >= 0) / sizes)[:, None]
    return values - means[codes]


class SignFlips:
    """Random signs, one for each unit of rows, and quadratic forms in them."""

    def __init__(self, key: Array, units: np.ndarray, n_resamples: int) -> None:
        require_resample_memory(n_resamples, 64)
        self.key, self.units, self.n_resamples = key, units, n_resamples
        self._all_signs: np.ndarray | None = None

    def _draw(self, rows: slice) -> np.ndarray:
        """Return the signs of some rows. A first column of ones stands for the observed data."""
        signs = np.array(draw_signs(self.key, self.units[rows], self.n_resamples + 1, np.int8))
        signs[:, 0] = 1
        return signs.astype(float)

    def compute_changes(self, G: InnerProducts, basis: np.ndarray, form: np.ndarray) -> np.ndarray:
        """Return ``s @ (K * G) @ s`` minus its value at s = 1, for each resample's signs s.

        K is ``basis @ form @ basis.T``, for a small symmetric `form`.
        """
        eigenvalues, vectors = np.linalg.eigh(form)
        is_kept = np.abs(eigenvalues) > _RANK_TOLERANCE * np.abs(eigenvalues).max()
        factors, weights = basis @ vectors[:, is_kept], eigenvalues[is_kept]
        n, feature_count = len(G), len(weights) * G.left.shape[1]
        if not len(weights):
            return np.zeros(self.n_resamples)
        if G.matrix is not None or n < min(
            _DENSE_ROWS_PER_FEATURE * feature_count, _MAX_DENSE_ROWS
        ):
            if self._all_signs is None:
                require_resample_memory(self.n_resamples, 12 * n)
                self._all_signs = self._draw(slice(None))
            values = _evaluate_dense_form(G, factors, weights, self._all_signs)
        else:
            require_resample_memory(self.n_resamples, 24 * feature_count)
            size = max(64, _MAX_TILE_ELEMENTS // max(self.n_resamples, feature_count))
            sums = np.zeros((self.n_resamples + 1, feature_count))
            for start in track_progress(range(0, n, size), "Resampling"):
                rows = slice(start, start + size)
                sums += _sum_features(G.left[rows], factors[rows], self._draw(rows))
            values = sums**2 @ weights.repeat(G.left.shape[1])
        return np.asarray(values[1:] - values[0])


@backend.jit(compile_seconds=math.inf)
def _sum_features(coordinates: Array, factors: Array, signs: Array) -> Array:
    features = factors[:, :, None] * coordinates[:, None, :]
    return matmul(signs.T, features.reshape(len(features), -1))


@backend.jit(compile_seconds=math.inf)
def _evaluate_dense_form(G: InnerProducts, factors: Array, weights: Array, signs: Array) -> Array:
    """Sum over strips of rows, reading only the blocks on and above the diagonal."""
    n, total = len(signs), 0
    size = max(_MIN_STRIP_ROWS, -(-n // _MAX_STRIP_COUNT))
    for start in range(0, n, size):
        rows, columns = slice(start, start + size), slice(start, n)
        strip = matmul(G.left[rows], G.right[columns].T)
        if G.matrix is not None:
            strip += G.matrix[rows, columns]
        counts = xp.where(xp.arange(n - start) < size, 1.0, 2.0)
        strip *= matmul(factors[rows] * weights, factors[columns].T * counts)
        total = total + xp.einsum("ib,ib->b", signs[rows], matmul(strip, signs[columns]))
    return total
