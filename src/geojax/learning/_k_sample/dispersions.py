"""A test of equal spread that allows unequal means."""

import dataclasses
from typing import Any

import numpy as np

from geojax._core.backend import Array
from geojax._core.precision import precise
from geojax.geometry import MetricSpace
from geojax.learning._calibration import MIN_RELATIVE_RESIDUAL
from geojax.learning._common.gower import compute_gower_matrix
from geojax.learning._k_sample.groups import GroupComparison, GroupedSample, as_grouped_sample
from geojax.learning._regression.linear.fit import require_variation, uses_distances, widen_sample
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.tangent import compute_centered_logarithms
from geojax.learning._resampling.design import MIN_CLUSTER_COUNT

_MIN_UNIT_COUNT = 3  # two points are equally far from their centre


class DispersionComparison(GroupComparison):
    """The result of `compare_dispersions`. It has the attributes of `GroupComparison` too.

    Attributes
    ----------
    distances : array, shape (n,)
        From each sample to the centre of its group.
    dispersions : array, shape (k,)
        The mean of those distances in each group.
    variances : array, shape (k,)
        The mean of their squares, which for shapes is the Procrustes variance or disparity.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> result = compare_dispersions(Euclidean(1), [1, 2, 3, 0, 3, 6], list("aaabbb"), key=0)
    >>> result.distances.round(6).tolist(), result.variances.round(3).tolist()
    ([1.0, 0.0, 1.0, 3.0, 0.0, 3.0], [0.667, 6.0])
    """

    distances: Array
    dispersions: Array
    variances: Array

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"dispersions": self.dispersions, "variances": self.variances}


@precise
def compare_dispersions(
    M: MetricSpace,
    X: Any,
    labels: Any,
    *,
    key: Any,
    n_resamples: int = 999,
    distance_based: bool = False,
    clusters: Any = None,
    strata: Any = None,
) -> DispersionComparison:
    """Test whether groups are equally spread about their own centres.

    The response is each sample's distance to its group's centre: the Fréchet mean on a manifold,
    and otherwise the centroid of the principal coordinates. For the p-value those distances are
    corrected for the estimated centre, which makes a small group look tighter than it is.

    Parameters
    ----------
    M : MetricSpace
    X : array_like, shape (n, *M.shape)
    labels : array_like, shape (n,)
        Two or more groups, each of at least 3 samples or clusters.
    key : int or JAX key
    n_resamples : int
    distance_based : bool
        Whether to use the centroids of the principal coordinates on a manifold too.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects, which may have rows in several groups.
    strata : array_like, shape (n,), optional
        Labels of blocks or of matched pairs. Groups are compared only within them.

    Returns
    -------
    DispersionComparison
        `statistic` and `effect_size` are the one-way F and R² of the uncorrected distances.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import Sphere
    >>> rng = np.random.default_rng(0)
    >>> spread = np.repeat([0.3, 0.1], 30)
    >>> X = Sphere(3).project(rng.normal([0, 0, 1], spread[:, None]))
    >>> float(compare_dispersions(Sphere(3), X, spread, key=0).pvalue)
    0.001
    """
    sample = as_grouped_sample(M, X, labels, key, n_resamples, clusters, strata, _MIN_UNIT_COUNT)
    points, pooled = widen_sample(sample.points), None
    first_rows = np.unique(sample.codes, return_index=True)[1][sample.codes]
    if np.array_equal(points, points[first_rows]):
        raise ValueError("X is constant within every group, so there is no spread to compare.")
    if uses_distances(M, distance_based):
        pooled = InnerProducts.from_matrix(np.asarray(compute_gower_matrix(M, points)))

    def compute_residuals(cells: np.ndarray) -> InnerProducts:
        if pooled is not None:
            return pooled.center_within(cells)
        coordinates = np.empty((len(cells), M.dim))  # type: ignore[attr-defined]
        for cell in range(cells.max() + 1):
            coordinates[cells == cell] = compute_centered_logarithms(M, points[cells == cell])[1]
        return InnerProducts.from_coordinates(coordinates)

    residuals = compute_residuals(sample.codes)
    require_variation(residuals, points, "X")
    distances = _get_lengths(residuals)
    statistic, r_squared = sample.compute_anova(_wrap_numbers(distances))
    tested, cells = _plan_centers(sample)
    if cells is not sample.codes:
        residuals = compute_residuals(cells)
    pvalue = tested.compute_pvalue(_wrap_numbers(_correct_distances(tested, residuals, cells)))
    sizes = np.bincount(sample.codes)
    return DispersionComparison(
        "dispersions",
        **sample.build_fields(statistic, pvalue, r_squared),
        distances=distances,
        dispersions=np.bincount(sample.codes, distances) / sizes,
        variances=np.bincount(sample.codes, distances**2) / sizes,
    )


def _get_lengths(residuals: InnerProducts) -> np.ndarray:
    # Distances that are not Euclidean can put a sample at a negative squared distance.
    return np.sqrt(np.maximum(residuals.get_diagonal(), 0))


def _wrap_numbers(values: np.ndarray) -> InnerProducts:
    """Centre numbers, and return zeros if they differ only by rounding."""
    centered = values - values.mean()
    is_constant = np.abs(centered).max() <= 1e-12 * values.max()
    return InnerProducts.from_coordinates(centered[:, None] * (not is_constant))


def _plan_centers(sample: GroupedSample) -> tuple[GroupedSample, np.ndarray]:
    """Return the sample to test, and a code for the rows that share each centre.

    A shift between strata must not count as spread, so each group has a centre in each stratum.
    Strata that are too small for that, such as pairs, are resampled as clusters.
    """
    if sample.strata is None:
        return sample, sample.codes
    cells = np.unique(sample.strata * len(sample.groups) + sample.codes, return_inverse=True)[1]
    if (sizes := sample.count_units(cells)).min() >= _MIN_UNIT_COUNT:
        return sample, cells
    for units in (sample.strata, sample.units):
        is_coarser = len(np.unique(np.c_[units, sample.units], axis=0)) == sample.units.max() + 1
        is_coarser &= len(np.unique(np.c_[units, sample.strata], axis=0)) == sample.strata.max() + 1
        if is_coarser and units.max() + 1 >= MIN_CLUSTER_COUNT:
            merged = dataclasses.replace(sample, clusters=units)
            if merged.count_units(sample.codes).min() >= _MIN_UNIT_COUNT:
                return merged, sample.codes
    row = int(np.argmax(cells == sizes.argmin()))
    raise ValueError(
        f"In the stratum of sample {row}, group {sample.groups[sample.codes[row]]!r} has too few "
        f"independent samples to estimate its spread: {sizes.min()}, of {_MIN_UNIT_COUNT} needed. "
        f"Merge small strata, or pass at least {MIN_CLUSTER_COUNT} matched sets."
    )


def _correct_distances(
    sample: GroupedSample, residuals: InnerProducts, cells: np.ndarray
) -> np.ndarray:
    """Undo the shrinkage of the distances, and of their variance, by the estimated centres."""
    _, first, parts = np.unique(
        cells.astype(np.int64) * len(cells) + sample.units, return_index=True, return_inverse=True
    )
    sizes, distances = np.bincount(cells), _get_lengths(residuals)
    # The cluster-robust variance of each centre, times the size of its cell.
    leverages = np.bincount(parts) / sizes[cells[first]]
    variances = np.bincount(cells[first], residuals.sum_blocks(parts) / (1 - leverages)) / sizes
    totals = np.bincount(cells, distances**2)
    distances = distances - _compute_center_influence(residuals, distances, cells)
    distances = (
        distances * np.sqrt(1 + np.maximum(variances, 0) / np.where(totals > 0, totals, 1))[cells]
    )
    means, counts = (np.bincount(cells, distances) / sizes)[cells], np.bincount(cells[first])
    return means + (distances - means) * np.sqrt((counts - 1) / (counts - 2))[cells]


def _compute_center_influence(
    residuals: InnerProducts, distances: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Return how much each sample lowers the sum of its cell's distances, by moving the centre.

    That is its residual's component along the mean of the unit residuals. The values sum to zero
    in each cell, and are large only in skewed data, where they change the variance of the mean.
    """
    sizes, rows = np.bincount(cells), np.arange(len(cells))
    floors = MIN_RELATIVE_RESIDUAL * (np.bincount(cells, distances) / sizes)[cells]
    weights = np.zeros((len(cells), len(sizes)))
    weights[rows, cells] = 1 / np.where(floors > 0, np.maximum(distances, floors), np.inf)
    return residuals.multiply(weights / sizes)[rows, cells]
