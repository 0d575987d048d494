"""The statistic of the independence test, from distance matrices or from low-rank features.

Both classes hold their rows in the design's canonical order, centred within strata. With clusters,
the first variable is constant within them, and is permuted against the cluster means of the second.
"""

import abc
import functools
from typing import Any

import numpy as np

from geojax._core.backend import Array, convert_if_concrete, is_tracing, set_at, xp
from geojax._numerics.elementary import get_epsilon
from geojax.learning import _calibration as calibration
from geojax.learning._common.distances import Distances, read_block
from geojax.learning._resampling.blocks import sum_permuted_features, sum_permuted_matrices
from geojax.learning._resampling.design import Design, as_design
from geojax.learning.dependence._statistics import tail
from geojax.learning.dependence._statistics.covariance import (
    ROUNDING,
    estimate_dependence,
    estimate_overall_dependence,
    normalize_covariance,
    sum_within_clusters,
)
from geojax.learning.dependence._statistics.feature_tail import (
    count_feature_tail,
    plan_feature_tail,
)
from geojax.learning.dependence._statistics.low_rank import compute_features, sum_cluster_products

_PAIRS = ((0, 1), (0, 0), (1, 1))


def _center_groups(values: Array, groups: Array | None) -> Array:
    if groups is None:
        return values - values.mean(axis=0)
    counts = sum_within_clusters(xp.ones_like(values[:, :1]), groups)
    return values - sum_within_clusters(values, groups) / counts


class _Pair(abc.ABC):
    centered: list[Array]  # one row per sample
    units: list[Array]  # one row per cluster
    rank: Array = None

    def __init__(self, design: Design) -> None:
        self.design = design
        self.strata = self.clusters = self.unit_strata = None
        if design.has_strata:
            self.unit_strata = design.cluster_strata
            codes = design.cluster_strata
            if design.has_clusters:
                self.strata = design.strata[design.order]
            else:
                self.strata = xp.searchsorted(codes, codes)
        if design.has_clusters:
            self.clusters = design.clusters[design.order]

    def center(self, values: Array) -> Array:
        """Subtract from each row the mean of its stratum."""
        return _center_groups(values, self.strata)

    def average_clusters(self, values: Array) -> Array:
        """Return the mean row of each cluster, less the mean of those in its stratum."""
        sizes = np.bincount(self.design.clusters)[:, None]
        means = np.add.reduceat(values, self.design.cluster_starts) / sizes
        return _center_groups(means, self.unit_strata)

    def permute(self, key: Array, n_resamples: int, mesh: Any) -> Array:
        """Return the squared plug-in correlation of the data, and then of each permutation."""
        options = self.unit_strata, n_resamples, mesh
        sums = self._sum_permuted(key, *options)
        if self.clusters is not None:
            # Studentising keeps the level when a cluster's size or spread depends on its label.
            x, y = (abs(values)[:, None] for values in self._compute_unit_norms())
            variances = np.sqrt(sum_permuted_features(key, x, y, *options))
            sums = sums * variances[0] / np.where(variances > 0, variances, np.inf)
        return sums / self._norm_product

    def estimate_effect_size(self) -> Array:
        """Correlate the centred distances between different clusters, less their stratum means."""
        n = len(self.design.order)
        strata = np.zeros(n, np.int32) if self.strata is None else self.strata
        cells = None
        if self.clusters is not None:
            cells = np.unique(self.clusters * np.int64(n) + strata, return_inverse=True)[1]
        ones = xp.ones(n)
        sizes = sum_within_clusters(ones, strata)
        pair_counts = sum_within_clusters(sizes - sum_within_clusters(ones, cells), strata)
        totals = [sum_within_clusters(self._sum_cell_rows(i, cells), strata) for i in range(2)]
        divisors = xp.where(pair_counts > 0, pair_counts * sizes, np.inf)
        covariances = [
            self._sum_products(self.centered[i], self.centered[j])
            - self._sum_within(i, j)
            - (totals[i] * totals[j] / divisors).sum()
            for i, j in _PAIRS
        ]
        noise = [ROUNDING * get_epsilon(sizes) * self._sum_products(M, M) for M in self.centered]
        return normalize_covariance(tuple(covariances), noise)

    def approximate_pvalue(self, key: Array, squares: Array, pvalue: Array) -> Array:
        """Refine a `pvalue` that rests on few of the resampled `squares`."""
        if not is_tracing() and not tail.needs_tail_count(pvalue, len(squares) - 1):
            return pvalue
        x, y = (abs(norms).max() for norms in self._compute_unit_norms())
        jump = calibration.UNSEEN_COINCIDENCE_COUNT * (x * y / self._norm_product) ** 0.5
        discounted = xp.maximum(xp.maximum(squares[0], 0) ** 0.5 - jump, 0) ** 2
        bound = tail.extrapolate_pvalue(discounted, squares[1:])
        is_negligible = bound < calibration.MAX_UNCOUNTED_PVALUE
        extrapolated = tail.extrapolate_pvalue(squares[0], squares[1:])
        if not is_tracing() and is_negligible:
            return extrapolated
        design = as_design(len(self.units[0]), None, self.unit_strata)
        counted = self._count_tail(key, design, squares, xp.where(is_negligible, 1, pvalue))
        return xp.where(is_negligible, extrapolated, counted)

    @functools.cached_property
    def _norm_product(self) -> Array:
        """What turns a sum of products into a squared correlation; infinite for a constant."""
        variances = [self._sum_products(values, values) for values in self.units]
        is_constant = (variances[0] <= 0) | (variances[1] <= 0)
        return xp.where(is_constant, np.inf, (variances[0] * variances[1]) ** 0.5)

    @abc.abstractmethod
    def _count_tail(self, key: Array, design: Design, squares: Array, pvalue: Array) -> Array:
        """Refine `pvalue`, where it needs that, on further permutations of the units."""

    @abc.abstractmethod
    def _sum_permuted(self, key: Array, *options: Any) -> Array:
        """Return the sum of the product of the centred matrices under each permutation."""

    @abc.abstractmethod
    def _compute_unit_norms(self) -> list[Array]:
        """Return the diagonals of the two matrices between clusters."""

    @abc.abstractmethod
    def _sum_products(self, first: Array, second: Array) -> Array:
        """Sum the product of two centred matrices over all pairs of rows."""

    @abc.abstractmethod
    def _sum_within(self, i: int, j: int) -> Array:
        """Sum that of matrices i and j over the pairs within a cluster, the diagonal included."""

    @abc.abstractmethod
    def _sum_cell_rows(self, i: int, cells: Array | None) -> Array:
        """Sum each row of centred matrix i over the columns in its own cell."""


class DensePair(_Pair):
    """The centred distance matrices of two variables, negated so that they are Gram matrices."""

    def __init__(self, distances: list[Distances], design: Design) -> None:
        super().__init__(design)
        self.distances, order = (distances[0], distances[1]), design.order
        matrices = [-convert_if_concrete(read_block(d, order, order)) for d in distances]
        self.units = self.centered = [self.center(self.center(M).T) for M in matrices]
        if self.clusters is not None:
            pair = matrices[0], self.centered[1]
            self.units = [self.average_clusters(self.average_clusters(M).T) for M in pair]

    def estimate_effect_size(self) -> Array:
        if self.strata is not None:
            return super().estimate_effect_size()
        if self.clusters is None:
            return estimate_overall_dependence(*self.distances).corrected_correlation_squared
        w = np.full((len(self.clusters), 1), 1 / len(self.clusters))
        estimates = estimate_dependence(*self.distances, w, self.design.clusters)
        return estimates.corrected_correlation_squared[0]

    def _count_tail(self, key: Array, design: Design, squares: Array, pvalue: Array) -> Array:
        a, b = self.units
        return tail.approximate_permutation_pvalue(key, a, b, design, pvalue, len(squares) - 1)

    def _sum_permuted(self, key: Array, *options: Any) -> Array:
        return sum_permuted_matrices(key, *self.units, *options)

    def _compute_unit_norms(self) -> list[Array]:
        return [xp.diag(matrix) for matrix in self.units]

    def _sum_products(self, first: Array, second: Array) -> Array:
        return xp.vdot(first, second)

    def _sum_within(self, i: int, j: int) -> Array:
        return _sum_rows_within(self.centered[i] * self.centered[j], self.clusters).sum()

    def _sum_cell_rows(self, i: int, cells: Array | None) -> Array:
        return _sum_rows_within(self.centered[i], cells)


def _sum_rows_within(matrix: Array, groups: Array | None) -> Array:
    return xp.diag(matrix) if groups is None else (matrix * (groups[:, None] == groups)).sum(axis=1)


class LowRankPair(_Pair):
    """The centred features of two variables, whose Gram matrices stand for those of `DensePair`.

    Each of `orders` is a canonical order of one variable alone. Its features then do not depend on
    how the rows are paired, which keeps the test exact.
    """

    def __init__(
        self, distances: list[Distances], orders: list[Array], design: Design, mesh: Any
    ) -> None:
        super().__init__(design)
        values, ranks = [], []
        for sample, order in zip(distances, orders, strict=True):
            features = compute_features(sample.take(order), np.arange(len(order)), mesh)
            positions = set_at(order, order, np.arange(len(order), dtype=np.int32))
            values.append(features.values[positions[design.order]])
            ranks.append(features.rank)
        self.rank = xp.maximum(*ranks)
        self.units = self.centered = [self.center(F) for F in values]
        if self.clusters is not None:
            self.units = [self.average_clusters(F) for F in (values[0], self.centered[1])]

    def _count_tail(self, key: Array, design: Design, squares: Array, pvalue: Array) -> Array:
        (a, b), is_needed = self.units, tail.needs_tail_count(pvalue, len(squares) - 1)
        if (plan := plan_feature_tail(design)) is None:
            return xp.where(is_needed, self._compute_limiting_pvalue(squares, pvalue), pvalue)
        counted = count_feature_tail(
            key, [(a, b)], plan, xp.ravel, self._sum_products(a, b), is_needed
        )
        return xp.where(is_needed, counted, pvalue)

    def _compute_limiting_pvalue(self, squares: Array, pvalue: Array) -> Array:
        """Use the limit for many strata, a weighted sum of chi-squared variables."""
        spectra = [xp.linalg.eigvalsh(F.T @ F) for F in self.units]
        weights = xp.outer(*(values / values.sum() for values in spectra)).ravel()
        null = squares[1:]
        spread = xp.maximum(null.std() / (2 * weights @ weights) ** 0.5, null.mean())
        limit = tail.compute_chi_squared_tail((squares[0] - null.mean()) / spread, weights)
        # Resamples that reached the statistic outweigh a limit that they contradict.
        return xp.maximum(limit, (pvalue - 1 / len(squares)) / 2)

    def _sum_permuted(self, key: Array, *options: Any) -> Array:
        return sum_permuted_features(key, *self.units, *options)

    def _compute_unit_norms(self) -> list[Array]:
        return [(F * F).sum(axis=1) for F in self.units]

    def _sum_products(self, first: Array, second: Array) -> Array:
        return ((first.T @ second) ** 2).sum()

    def _sum_within(self, i: int, j: int) -> Array:
        return sum_cluster_products(self.centered[i], self.centered[j], self.clusters)

    def _sum_cell_rows(self, i: int, cells: Array | None) -> Array:
        return xp.einsum("ij,ij->i", self.centered[i], sum_within_clusters(self.centered[i], cells))
