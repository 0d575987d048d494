"""A linear space of functions of z: projection onto its complement, and leverage corrections."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, add_at, is_tracing, xp
from geojax._core.jobs import require_memory
from geojax.learning import _calibration as calibration

ClusterRuns = tuple[tuple[int, int], ...]
"""(cluster count, cluster size) for each run of consecutive clusters of equal size."""


def get_rank_tolerance(x: Array) -> float:
    """Return the fraction of its squared norm below which a projected column counts as zero."""
    return float(np.finfo(x.dtype).eps) ** 0.5


def keep_columns(matrix: Array, mask: Array) -> Array:
    """Drop the columns outside `mask`, or in a trace, where shapes are fixed, set them to zero."""
    return xp.where(mask, matrix, 0) if is_tracing() else matrix[..., mask]


def sum_squares(matrix: Array, axis: int) -> Array:
    """Return the squared norms of the columns (axis 0) or rows (axis 1) of a matrix."""
    return xp.einsum("ij,ij->i" if axis else "ij,ij->j", matrix, matrix)


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Divide where `denominator` is positive, and return 0 elsewhere."""
    return numerator / xp.where(denominator > 0, denominator, np.inf)


def split_runs(matrix: Array, runs: ClusterRuns) -> Iterator[Array]:
    """Yield the rows of each run, with shape (cluster count, cluster size, columns)."""
    start = 0
    for count, size in runs:
        yield matrix[start : start + count * size].reshape(count, size, matrix.shape[1])
        start += count * size


def sum_clusters(matrix: Array, runs: ClusterRuns) -> Array:
    """Add up the rows of each cluster."""
    return xp.concatenate([block.sum(axis=1) for block in split_runs(matrix, runs)])


def decompose_gram(gram: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of a Gram matrix, largest first, and its eigenvectors."""
    values, vectors = xp.linalg.eigh(gram)
    return xp.maximum(values[::-1], 0), vectors[:, ::-1]


def compute_principal_axes(matrix: Array) -> tuple[Array, Array]:
    """Return the sums of squares along the principal axes, largest first, and the axes."""
    return decompose_gram(matrix.T @ matrix)


def combine_columns(matrix: Array, coefficients: Array) -> Array:
    """Return ``matrix @ coefficients`` with contiguous columns, along which NumPy is fastest."""
    return (coefficients.T @ matrix.T).T


class Projection(NamedTuple):
    """The span of the indicators of one factor and of orthonormal columns.

    Attributes
    ----------
    basis : array, shape (n, k)
        Orthonormal, and orthogonal to the indicators. In a trace some columns may be zero.
    levels : array of int, shape (n,), or None
        The level, below n, of a factor that is removed by subtracting means, so that it needs no
        columns. None stands for one level: the intercept.
    """

    basis: Array
    levels: Array | None = None

    def count_level_rows(self) -> Array:
        """Return the size of each row's level."""
        n = len(self.basis)
        if self.levels is None:
            return xp.full(n, n, self.basis.dtype)
        return add_at(xp.zeros(n, self.basis.dtype), self.levels, 1)[self.levels]

    def center(self, matrix: Array) -> Array:
        """Subtract from each row of an (n, r) matrix the mean of its level."""
        if self.levels is None:
            means = xp.full(len(matrix), 1 / len(matrix), matrix.dtype) @ matrix
            return xp.subtract(matrix, means, **{} if is_tracing() else {"order": "F"})
        sums = add_at(xp.zeros_like(matrix), self.levels, matrix)
        return matrix - sums[self.levels] / self.count_level_rows()[:, None]

    def project_out(self, matrix: Array) -> Array:
        """Return the least-squares residuals of the columns of an (n, r) matrix."""
        matrix = self.center(matrix)
        matrix -= combine_columns(self.basis, self.basis.T @ matrix)  # `center` made a copy
        return matrix

    def compute_coefficients(self, matrix: Array) -> Array:
        """Return the coordinates of an (n, r) matrix in an orthonormal basis of the whole span."""
        if self.levels is None:
            intercept = xp.full((1, len(matrix)), len(matrix) ** -0.5, matrix.dtype)
            return xp.concatenate([self.basis.T @ matrix, intercept @ matrix])
        count = len(matrix) if is_tracing() else self.levels.max() + 1
        scaled = matrix / self.count_level_rows()[:, None] ** 0.5
        sums = add_at(xp.zeros((count, matrix.shape[1]), matrix.dtype), self.levels, scaled)
        return xp.concatenate([self.basis.T @ matrix, sums])

    def _append_intercept(self) -> Array:
        n = len(self.basis)
        return xp.concatenate([self.basis.T, xp.full((1, n), n**-0.5, self.basis.dtype)]).T

    def compute_leverages(self) -> Array:
        """Return the diagonal of the hat matrix."""
        return 1 / self.count_level_rows() + sum_squares(self.basis, 1)

    def compute_rank(self) -> Array:
        """Return the dimension of the span, as a float."""
        if is_tracing() or self.levels is not None:
            return self.compute_leverages().sum()
        return self.basis.dtype.type(1 + self.basis.shape[1])

    def require_extension_memory(self, count: int) -> None:
        """Refuse to add `count` columns if `extend` would exhaust the memory."""
        n, k = self.basis.shape
        require_memory(
            self.basis.dtype.itemsize * n * (k + 4 * int(count)),
            f"A regression of {n:,} rows on {k + count:,} functions of z",
            "Use fewer rows or fewer columns in z, or a smaller basis_size.",
        )

    def extend(self, columns: Array) -> "Projection":
        """Add (n, r) columns to the span. They may be collinear."""
        scales = divide_or_zero(1, sum_squares(columns, 0) ** 0.5)[:, None]
        residuals = self.project_out(columns)
        values, vectors = xp.linalg.eigh(residuals.T @ residuals * scales * scales.T)
        rotation = scales * divide_or_zero(vectors, xp.abs(values) ** 0.5)
        rotation = keep_columns(rotation, values > get_rank_tolerance(columns) ** 1.5)
        added = combine_columns(residuals, rotation)
        return self._replace(basis=xp.concatenate([self.basis.T, added.T]).T)

    def correct_leverage(self, residuals: Array, runs: ClusterRuns | None = None) -> Array:
        """Restore the variance that projection removed from (n, r) residuals.

        Each cluster g is multiplied by ``(I - H[g, g]) ** -0.5``, with H the hat matrix (Bell and
        McCaffrey, 2002). Without `runs` every row is a cluster.
        """
        if runs is None:
            floor = calibration.MIN_LEVERAGE_COMPLEMENT
            return residuals / xp.maximum(1 - self.compute_leverages(), floor)[:, None] ** 0.5
        basis = self._append_intercept() if self.levels is None else self.basis
        if self.levels is not None:
            residuals = residuals * self._compute_level_factors(runs)[:, None]
        pairs = zip(split_runs(basis, runs), split_runs(residuals, runs), strict=True)
        return xp.concatenate([_correct_run(*pair) for pair in pairs])

    def _compute_level_factors(self, runs: ClusterRuns) -> Array:
        """Correct for the means of levels. A level that lies inside one cluster needs nothing."""
        n = len(self.basis)
        levels = xp.asarray(self.levels)[:, None]
        overlaps = []
        for block in split_runs(levels, runs):
            # Offsets keep the clusters apart, so that one search counts within each.
            keys = (block[..., 0] + n * xp.arange(len(block))[:, None]).ravel()
            ordered = xp.sort(keys)
            overlaps.append(
                xp.searchsorted(ordered, keys, "right") - xp.searchsorted(ordered, keys)
            )
        complement = 1 - xp.concatenate(overlaps) / self.count_level_rows()
        floor = calibration.MIN_CLUSTER_LEVERAGE_COMPLEMENT
        return xp.where(complement > 0, xp.maximum(complement, floor), 1) ** -0.5


def _correct_run(basis: Array, residuals: Array) -> Array:
    """Correct clusters of equal size, decomposing the smaller of the two Gram matrices."""
    is_tall = basis.shape[1] > basis.shape[2]
    values, vectors = xp.linalg.eigh(basis.mT @ basis if is_tall else basis @ basis.mT)
    gains = xp.maximum(1 - values, calibration.MIN_CLUSTER_LEVERAGE_COMPLEMENT) ** -0.5 - 1
    if is_tall:
        vectors, gains = basis @ vectors, divide_or_zero(gains, values)
    corrected = residuals + vectors @ (gains[..., None] * (vectors.mT @ residuals))
    return corrected.reshape(len(basis) * basis.shape[1], residuals.shape[2])
