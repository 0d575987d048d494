"""The geometric median."""

from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced
from geojax._core.inputs import require_common_length
from geojax._core.jobs import track_elapsed_time
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax.geometry import Manifold
from geojax.geometry._internal import as_sample, from_chart, require_space
from geojax.learning._common.models import require_defined, to_unit_chart
from geojax.learning._location.mean import as_weights, normalize_weights
from geojax.learning._location.median_solver import find_median


class GeometricMedian(Result):
    """The result of `geometric_median`.

    Attributes
    ----------
    point : array, shape M.shape
    mean_distance : float
        The weighted mean of the distances to it.
    converged : bool
        It can be false only in a traced call; an eager one raises.
    n_iter : int

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> round(float(geometric_median(Euclidean(1), [0, 1, 5]).mean_distance), 4)
    1.6667
    """

    point: Array
    mean_distance: Array
    converged: Array
    n_iter: Array

    def _summary(self) -> dict[str, Any]:
        return {
            "mean_distance": self.mean_distance,
            "converged": self.converged,
            "n_iter": self.n_iter,
        }


@precise
def geometric_median(M: Manifold, X: Any, *, weights: Any = None) -> GeometricMedian:
    """Return the point with the least weighted sum of distances to a sample.

    Unlike the mean, it barely moves when a minority of the samples move far away. Where several
    points are equally good, as between two samples, one of them is returned. On widely spread data
    in a space curved like a sphere, the search restarts from points all over the sample. The
    result is differentiable wherever the median is unique.

    Parameters
    ----------
    M : Manifold
    X : array_like, shape (n, *M.shape)
    weights : array_like, shape (n,), optional
        Not negative and not all zero. Only their ratios matter.

    Returns
    -------
    GeometricMedian

    Raises
    ------
    RuntimeError
        If an eager call does not converge. A traced call reports that in `converged`.

    Examples
    --------
    >>> from geojax.geometry import Euclidean
    >>> geometric_median(Euclidean(1), [1, 2, 3, 4, 1000]).point.round(9).tolist()
    [3.0]
    """
    require_space(M, "M", Manifold)
    _, X = as_sample(X, "X", M, "M")
    require_common_length({"X": X})
    weights = np.ones(len(X), X.dtype) if weights is None else as_weights(weights, X)
    with track_elapsed_time("Geometric median"):
        median = jax.block_until_ready(_compute_median(M, X, weights))
    require_defined(M, median.mean_distance, "The mean distance")
    if not is_traced(median.converged) and not median.converged:
        raise RuntimeError(
            f"The geometric median in {M} did not converge. The data may be too widely spread or "
            "too ill-conditioned for its precision: use float64."
        )
    return median


@backend.jit(compile_seconds=4)
def _compute_median(M: Manifold, X: Array, weights: Array) -> GeometricMedian:
    chart, X, unit = to_unit_chart(M, X)
    point, cost, converged, n_iter = find_median(chart, X, normalize_weights(weights, X.dtype))
    return GeometricMedian(from_chart(M, point * unit), cost * unit, converged, n_iter)
