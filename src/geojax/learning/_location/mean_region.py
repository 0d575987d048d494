"""A bootstrap confidence region for the Fréchet mean."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, matmul, xp
from geojax._core.batching import choose_batch_size, map_batches
from geojax._core.inputs import as_count, as_level, require_common_length
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax._numerics.elementary import dot, safe_sqrt
from geojax.geometry import Euclidean, Manifold
from geojax.geometry._internal import as_sample, estimate_rounding_error, from_chart, require_space
from geojax.learning._calibration import (
    HALFWAY_MARGIN,
    MAX_REGION_REMOTE_FRACTION,
    MIN_REGION_STRATUM_SIZE,
)
from geojax.learning._common.models import as_queries, require_defined, to_unit_chart
from geojax.learning._location.mean import compute_converged_mean
from geojax.learning._location.spread import find_remote_samples
from geojax.learning._location.weighted_means import compute_weighted_means, jit_for_means
from geojax.learning._resampling.design import Design, as_design
from geojax.learning._resampling.order import get_sort_keys
from geojax.learning._resampling.schemes import draw_bootstrap_weights, require_resample_memory

_MIN_SAMPLE_COUNT = 5


class MeanRegion(Result):
    """A ball around the sample mean; see `mean_confidence_region`.

    Attributes
    ----------
    space : Manifold
    mean : array, shape space.shape
    radius : float
        In the distance of `space`.
    bootstrap_means : array, shape (n_resamples, *space.shape)
    converged : bool
        Whether the sample mean converged; an eager call raises instead.
    level : float
    is_widely_spread : bool
        Whether a tenth of the sample lies over half of the way to the cut locus of the mean, which
        is 90° on a sphere. The bootstrap then understates the uncertainty, so the radius is taken
        at half the error rate, and the population may have no single mean.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> region = mean_confidence_region(Euclidean(1), range(21), key=0)
    >>> region.contains([9, 20]).tolist()
    [True, False]
    """

    space: Manifold
    mean: Array
    radius: Array
    bootstrap_means: Array
    converged: Array
    level: float = static()
    is_widely_spread: Array = None

    @precise
    def contains(self, points: Any) -> Array:
        """Tell which points lie in the region.

        Parameters
        ----------
        points : array_like, shape (..., *space.shape)

        Returns
        -------
        array of bool, shape (...)
        """
        points = self.space.convert({"points": points})["points"]
        points, batch = as_queries(self.space, points, "points")
        return _is_inside(self.space, self.mean, self.radius, points, batch)

    def _summary(self) -> dict[str, Any]:
        spread = (
            {} if self.is_widely_spread is None else {"is_widely_spread": self.is_widely_spread}
        )
        return {"space": str(self.space), "level": self.level, "radius": self.radius, **spread}


@precise
def mean_confidence_region(
    M: Manifold,
    X: Any,
    *,
    key: Any,
    level: float = 0.95,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
) -> MeanRegion:
    """Return a ball that holds the population's Fréchet mean with a given confidence.

    The radius is from the studentised bootstrap: a quantile of the distances from the resamples'
    means to the sample's, each divided by the spread of its resample. No covariance is inverted,
    so the dimension may exceed the number of samples. Rows are independent unless `clusters`
    says otherwise.

    Parameters
    ----------
    M : Manifold
    X : array_like, shape (n, *M.shape)
        At least 5 points.
    key : int or JAX key
    level : float
        Static under jit.
    n_resamples : int
        Static under jit.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as the subject; at least 8 distinct ones. Whole clusters are
        resampled. The mean still weights every row equally. Not traced.
    strata : array_like, shape (n,), optional
        Labels of groups whose sizes the design fixed, such as the site. Each is resampled on its
        own, and needs at least 3 rows, or 3 clusters.

    Returns
    -------
    MeanRegion

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import Sphere
    >>> M, pole = Sphere(3), [0, 0, 1]
    >>> X = M.exp(pole, np.random.default_rng(0).normal(0, 0.2, (50, 3)))
    >>> region = mean_confidence_region(M, X, key=0)
    >>> bool(region.contains(pole)), round(float(region.radius), 2)
    (True, 0.07)
    """
    require_space(M, "M", Manifold)
    _, X = as_sample(X, "X", M, "M")
    require_common_length({"X": X}, at_least=_MIN_SAMPLE_COUNT)
    key, level = as_key(key), as_level(level)
    rank = math.ceil(round(level * (as_count(n_resamples, "n_resamples") + 1), 6))
    if rank > n_resamples:
        raise ValueError(
            f"n_resamples is {n_resamples}, too few for level {level}. Pass at least "
            f"{math.ceil(round(level / (1 - level), 6))}."
        )
    require_resample_memory(n_resamples, 32 + 2 * X.nbytes / len(X))
    has_labels = clusters is not None or strata is not None
    design = as_design(len(X), clusters, strata, get_sort_keys((M, X)) if has_labels else ())
    _require_stratum_sizes(design)
    chart, X, unit = to_unit_chart(M, X)
    mean = compute_converged_mean(chart, X)
    totals = _sum_clusters(chart, mean.point, X, design) if has_labels else None
    resample = jit_for_means(_resample_means, chart, X, n_resamples)
    is_matrix_product = isinstance(chart, Euclidean) and not has_labels
    means, ratios = map_batches(
        functools.partial(resample, chart, X, mean.point, design, totals, key),
        np.arange(n_resamples, dtype=np.int32),
        choose_batch_size(n_resamples, len(X) + M.dim if is_matrix_product else X.size),
        "Resampling",
    )
    require_defined(M, ratios, "The distance to a resampled mean")
    variance = mean.variance if totals is None else totals.variances.sum()
    strict_rank = min(n_resamples, math.ceil(round((1 + level) / 2 * (n_resamples + 1), 6)))
    quantiles = xp.sort(ratios)[np.array([rank, strict_rank]) - 1]
    radius, is_widely_spread = _compute_radius(chart, mean.point, X, variance, quantiles)
    center, means = (from_chart(M, points * unit) for points in (mean.point, means))
    return MeanRegion(M, center, radius * unit, means, mean.converged, level, is_widely_spread)


def _require_stratum_sizes(design: Design) -> None:
    if design.has_strata and not is_traced(design.first_rows):
        _, first, sizes = np.unique(design.cluster_strata, return_index=True, return_counts=True)
        if sizes.min() < MIN_REGION_STRATUM_SIZE:
            units = "clusters" if design.has_clusters else "rows"
            raise ValueError(
                f"Each of the strata needs at least {MIN_REGION_STRATUM_SIZE} {units}, but that of "
                f"sample {design.first_rows[first[sizes.argmin()]]} has {sizes.min()}. Merge "
                "it with a similar stratum, or leave strata out."
            )


class _ClusterTotals(NamedTuple):
    """Values for each cluster, in the order of its number."""

    tangents: Array
    """The sum of its logarithms at the mean, divided by n."""
    shares: Array
    """Its size, divided by n."""
    variances: Array
    """Its contribution to the variance of the mean."""


def _find_stratum_bounds(design: Design) -> tuple[Array, Array]:
    """Return, for each cluster, the range of the cluster numbers in its stratum."""
    strata = design.cluster_strata
    return xp.searchsorted(strata, strata), xp.searchsorted(strata, strata, "right")


def _compute_squared_deviations(values: Array, counts: Array, design: Design) -> Array:
    """Centre (..., clusters, dim) values on their stratum's mean under `counts`, and square."""
    starts, stops = _find_stratum_bounds(design)
    sums = xp.cumsum(counts[..., None] * values, axis=-2)
    sums = xp.concatenate([xp.zeros_like(sums[..., :1, :]), sums], axis=-2)
    sizes = (stops - starts).astype(values.dtype)[:, None]
    deviations = values - (sums[..., stops, :] - sums[..., starts, :]) / sizes
    return dot(deviations, deviations)[..., 0]


@backend.jit
def _sum_clusters(M: Manifold, mean: Array, X: Array, design: Design) -> _ClusterTotals:
    rows = xp.concatenate([M.log_coordinates(mean, X), xp.ones((len(X), 1), X.dtype)], axis=1)
    zeros = xp.zeros((design.cluster_count, M.dim + 1), X.dtype)
    sums = backend.add_at(zeros, design.clusters, rows / len(X))
    starts, stops = _find_stratum_bounds(design)
    sizes = (stops - starts).astype(X.dtype)
    squares = _compute_squared_deviations(sums[:, :-1], xp.ones_like(sizes), design)
    return _ClusterTotals(sums[:, :-1], sums[:, -1], sizes / (sizes - 1) * squares)


def _estimate_resample_variances(totals: _ClusterTotals, counts: Array, design: Design) -> Array:
    """Return the linearisation variance of each resample's mean, from its cluster counts."""
    total_shares = matmul(counts, totals.shares)
    shifts = matmul(counts, totals.tangents) / total_shares[:, None]
    residuals = totals.tangents - totals.shares[:, None] * shifts[:, None]
    starts, stops = _find_stratum_bounds(design)
    sizes = (stops - starts).astype(counts.dtype)
    squares = counts * _compute_squared_deviations(residuals, counts, design)
    return matmul(squares, sizes / (sizes - 2)) / total_shares**2


def _resample_means(
    M: Manifold,
    X: Array,
    mean: Array,
    design: Design,
    totals: _ClusterTotals | None,
    key: Array,
    indices: Array,
) -> tuple[Array, Array]:
    """Return the means of a batch of resamples, and their studentised distances from `mean`."""
    counts = draw_bootstrap_weights(key, indices, design, X.dtype)
    points, variances, converged = compute_weighted_means(M, X, counts / counts.sum(1)[:, None])
    if totals is not None:
        variances = _estimate_resample_variances(totals, counts[:, design.first_rows], design)
    distances = M.dist(mean, points)
    ratios = xp.where(distances == 0, 0, distances / safe_sqrt(variances))
    return points, xp.where(converged, ratios, xp.inf)


@backend.jit
def _compute_radius(
    M: Manifold, mean: Array, X: Array, variance: Array, quantiles: Array
) -> tuple[Array, Array]:
    """Undo the studentisation of the first of `quantiles`, or of the second for widely spread `X`.

    Samples that are all equal leave only the rounding error.
    """
    is_wide = find_remote_samples(M, mean, X, HALFWAY_MARGIN).mean() >= MAX_REGION_REMOTE_FRACTION
    tolerance = 16 * estimate_rounding_error(M, mean, mean[None], xp.ones(1, mean.dtype))
    spread, ratio = safe_sqrt(variance), xp.where(is_wide, quantiles[1], quantiles[0])
    return xp.where(spread > tolerance, ratio * spread, tolerance), is_wide


@backend.jit(static_argnums=4)
def _is_inside(M: Manifold, mean: Array, radius: Array, points: Array, batch: Any) -> Array:
    return (M.dist(mean, points) <= radius).reshape(batch)
