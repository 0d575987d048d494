"""A test of equal means that allows unequal spread."""

from typing import Any

import numpy as np

from geojax._core.precision import precise
from geojax.geometry import ChordalSphere, FullProcrustes, KendallShape, MetricSpace, Sphere
from geojax.learning._calibration import MIN_HESSIAN_TRACE
from geojax.learning._common.gower import compute_gower_matrix
from geojax.learning._k_sample.groups import GroupComparison, as_grouped_sample
from geojax.learning._regression.linear.fit import require_variation, uses_distances, widen_sample
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.tangent import compute_tangent_sample


@precise
def compare_means(
    M: MetricSpace,
    X: Any,
    labels: Any,
    *,
    key: Any,
    n_resamples: int = 999,
    distance_based: bool = False,
    clusters: Any = None,
    strata: Any = None,
) -> GroupComparison:
    """Test whether groups have the same mean, whatever their sizes and spreads.

    On a manifold this tests the Fréchet means, by the logarithms at the pooled mean. With only
    distances it tests the centroids of the principal coordinates. `ChordalSphere` and
    `FullProcrustes` are treated as `Sphere` and `KendallShape`, since their centroids move with
    the spread. The p-value is that of `LinearModel.compute_anova`.

    Parameters
    ----------
    M : MetricSpace
    X : array_like, shape (n, *M.shape)
    labels : array_like, shape (n,)
        Two or more groups, each of at least 2 samples or clusters.
    key : int or JAX key
    n_resamples : int
    distance_based : bool
        Whether to test the centroids of the principal coordinates in any space.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects, which may have rows in several groups.
    strata : array_like, shape (n,), optional
        Labels of blocks or of matched pairs. Groups are compared only within them.

    Returns
    -------
    GroupComparison
        `statistic` is the pseudo-F, and `effect_size` is R².

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> spread = np.repeat([0.4, 0.1], [10, 40])
    >>> X = Sphere(3).project(rng.normal([0, 0, 1], spread[:, None]))
    >>> bool(compare_means(Sphere(3), X, spread, key=0).pvalue > 0.05)
    True
    """
    sample = as_grouped_sample(M, X, labels, key, n_resamples, clusters, strata, min_size=2)
    space: Any = M if distance_based else _get_manifold(M)
    if uses_distances(space, distance_based):
        matrix = np.asarray(compute_gower_matrix(space, widen_sample(sample.points)))
        responses, traces = InnerProducts.from_matrix(matrix), None
    else:
        tangent = compute_tangent_sample(space, sample.points)
        responses = InnerProducts.from_coordinates(tangent.coordinates)
        traces = tangent.hessian_traces
    require_variation(responses, sample.points, "X")
    if traces is not None and traces.mean() < MIN_HESSIAN_TRACE:
        raise ValueError(
            f"X is spread over so much of {M} that its mean is not well defined. Use "
            "compare_distributions, or pass distance_based=True."
        )
    statistic, r_squared = sample.compute_anova(responses)
    pvalue = sample.compute_pvalue(responses, traces)
    return GroupComparison("means", **sample.build_fields(statistic, pvalue, r_squared))


def _get_manifold(M: MetricSpace) -> MetricSpace:
    if type(M) is ChordalSphere:
        return Sphere(M.d)
    return KendallShape(M.shape) if type(M) is FullProcrustes else M
