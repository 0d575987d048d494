"""The regressors that do not compete for selection: categories, category codes and linear terms."""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, add_at, is_traced, is_tracing, xp
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    ClusterRuns,
    Projection,
    compute_principal_axes,
    divide_or_zero,
    split_runs,
    sum_squares,
)
from geojax.learning.dependence._conditioning.regressor_selection import (
    compute_evidence,
    estimate_cluster_correlation,
)
from geojax.learning.dependence._conditioning.regressors import (
    Block,
    Columns,
    build_cosines,
    build_dictionary,
    build_indicators,
    transform_columns,
)


class Layout(NamedTuple):
    """What fixes the shapes of a regression on z.

    Attributes
    ----------
    level_counts : the number of levels of each categorical column
    distinct_counts : the number of distinct values of each numeric column, or None if it is traced
    runs : the sizes of the clusters, or None for independent rows
    """

    level_counts: tuple[int, ...]
    distinct_counts: tuple[int | None, ...]
    runs: ClusterRuns | None

    @property
    def absorbed_index(self) -> int | None:
        """The categorical column that has too many levels for indicators, if there is one."""
        is_large = max(self.level_counts, default=0) > calibration.MAX_INDICATOR_COUNT
        return int(np.argmax(self.level_counts)) if is_large else None


class ArrangedRows(NamedTuple):
    """Covariates with each cluster's rows together, and clusters in ascending order of size."""

    order: Array
    numeric: Array
    categories: tuple[Array, ...]
    layout: Layout


class BaseDesign(NamedTuple):
    """The fixed regressors, and the candidates for more.

    `factors` holds the indicators, (levels, n), of each categorical column that has them, and
    `codes` those of each numeric column whose values may be category codes.
    """

    projection: Projection
    columns: Columns
    factors: list[Array]
    codes: list[Array]
    dictionary: list[Block]


def arrange_rows(
    numeric: Array, labels: list[np.ndarray], order: Array, clusters: np.ndarray | None
) -> ArrangedRows:
    """Sort (n, p) numeric columns and columns of labels for the regression.

    `order` is canonical, with each cluster's rows together; `clusters` are concrete codes.
    """
    runs = None
    if clusters is not None:
        sizes = np.bincount(clusters)
        order = xp.take(order, xp.argsort(xp.take(sizes[clusters], order), stable=True))
        distinct_sizes, counts = np.unique(sizes[sizes > 0], return_counts=True)
        runs = tuple(zip(counts.tolist(), distinct_sizes.tolist(), strict=True))
    codes = [np.unique(column, return_inverse=True)[1].astype(np.int32) for column in labels]
    distinct_counts: tuple[int | None, ...] = (None,) * numeric.shape[1]
    if not is_traced(numeric):
        changes = np.diff(np.sort(np.asarray(numeric).T, axis=1), axis=1) != 0
        distinct_counts = tuple((1 + changes.sum(axis=1)).tolist())
    layout = Layout(tuple(int(column.max()) + 1 for column in codes), distinct_counts, runs)
    categories = tuple(xp.take(column, order) for column in codes)
    return ArrangedRows(order, xp.take(numeric, order, axis=0), categories, layout)


def build_linear_design(
    numeric: Array, categories: tuple[Array, ...], layout: Layout
) -> BaseDesign:
    """Fix the indicators of categories, and the linear terms unless they leave too few rows."""
    columns, absorbed = transform_columns(numeric), layout.absorbed_index
    z = columns.standardized
    p, n = z.shape
    factors = [
        build_indicators(levels, count, z.dtype)
        for i, (levels, count) in enumerate(zip(categories, layout.level_counts, strict=True))
        if i != absorbed
    ]
    dictionary = build_dictionary(columns, factors)
    if p > max(n - sum(layout.level_counts) - calibration.MIN_RESIDUAL_DF, n // 2):
        is_wide = p > n
        axes = compute_principal_axes(z if is_wide else z.T)[1][:, : n // 2].T
        dictionary += [Block(z), Block.as_series(axes if is_wide else axes @ z)]
        z = z[:0]
    projection = Projection(z[:0].T, None if absorbed is None else categories[absorbed])
    projection = projection.extend(xp.concatenate([*factors, z]).T)
    return BaseDesign(projection, columns, factors, [], dictionary)


def _count_units(levels: Array, runs: ClusterRuns | None) -> Array:
    """Return the number of clusters for each column that is constant within them, or else n."""
    n = levels.shape[1]
    if runs is None:
        return xp.full(len(levels), n)
    is_constant = [(block == block[:, :1]).all(axis=(0, 1)) for block in split_runs(levels.T, runs)]
    return xp.where(xp.stack(is_constant).all(axis=0), sum(count for count, _ in runs), n)


def _test_levels(
    levels: Array, residuals: Array, residual_df: Array, units: Array, runs: ClusterRuns | None
) -> Array:
    """Return the evidence that the mean of (n, r) `residuals` differs between levels."""
    n, covariance = len(residuals), residuals.T @ residuals
    total = xp.trace(covariance)
    df = divide_or_zero(total**2, (covariance**2).sum())
    sums = add_at(xp.zeros_like(residuals), levels, residuals)
    between = divide_or_zero(sum_squares(sums, 1), add_at(xp.zeros(n, sums.dtype), levels, 1)).sum()
    if runs is not None:
        between = between / (1 + (n / units - 1) * estimate_cluster_correlation(residuals, runs))
    level_df = xp.maximum(levels.max() - calibration.CODE_FREQUENCY_COUNT - 1, 1)
    return compute_evidence(divide_or_zero(between, total) * residual_df * df, level_df * df)


def add_category_codes(base: BaseDesign, responses: list[Array], layout: Layout) -> BaseDesign:
    """Treat numeric columns with ties as categories where that is cheap or the responses need it.

    Site codes need an indicator per value, and age in years does not. A column gets them if its
    values are few, or if their means depart from a smooth curve in any of the (n, r) `responses`.
    """
    n = len(responses[0])
    tied = [j for j, k in enumerate(layout.distinct_counts) if k is None or 2 < k <= n // 2]
    if not tied:
        return base
    projection, levels = base.projection, base.columns.levels[np.array(tied)]
    counts, units = levels.max(axis=1) + 1, _count_units(levels, layout.runs)
    is_eligible = (counts > 2) & (2 * counts <= units)
    cumulative = ((counts <= counts[:, None]) * is_eligible * counts).sum(axis=1)
    is_cheap = cumulative <= calibration.CODE_FRACTION * units

    def is_needed(i: int) -> Array:
        positions = base.columns.positions[tied[i]]
        smooth = projection.extend(build_cosines(positions, calibration.CODE_FREQUENCY_COUNT).T)
        df = n - smooth.compute_rank()
        residuals = map(smooth.project_out, responses)
        evidence = sum(_test_levels(levels[i], r, df, units[i], layout.runs) for r in residuals)
        return evidence > calibration.CODE_THRESHOLD * (1 + 10 * counts[i] / units[i])

    is_category = is_eligible & (is_cheap | xp.stack([is_needed(i) for i in range(len(tied))]))
    limit, dtype = min(n // 2, calibration.MAX_INDICATOR_COUNT), projection.basis.dtype
    codes, fixed = [], [base.columns.standardized[:0]]
    for i, j in enumerate(tied):
        if (count := layout.distinct_counts[j] or limit) <= limit:
            is_listed = is_eligible[i] & (counts[i] <= limit)
            codes.append(build_indicators(levels[i], count, dtype) * is_listed)
            fixed.append(codes[-1] * is_category[i])
    # The column with the most values is removed by centring, so it needs no indicators.
    sizes = xp.where(is_category & (counts > limit), counts, 0)
    is_possible = any((layout.distinct_counts[j] or n // 2) > limit for j in tied)
    if projection.levels is None and is_possible and (is_tracing() or sizes.any()):
        fixed.append(projection.basis.T)
        absorbed = xp.where(sizes.any(), levels[xp.argmax(sizes)], 0)
        projection = Projection(projection.basis[:, :0], absorbed)
    projection = projection.extend(xp.concatenate(fixed).T)
    dictionary = base.dictionary + [Block.as_group(indicators) for indicators in codes]
    return base._replace(projection=projection, codes=codes, dictionary=dictionary)
