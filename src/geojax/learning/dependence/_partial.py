"""Partial distance correlation."""

from typing import Any

from geojax._core.backend import Array
from geojax._core.inputs import require_common_length
from geojax._core.precision import precise
from geojax._core.results import Result
from geojax._numerics.elementary import get_epsilon, safe_sqrt
from geojax.geometry._internal import as_sample
from geojax.learning._common.distances import build_distances, convert_results, get_result_dtype
from geojax.learning.dependence._conditioning.data import MIN_SAMPLE_COUNT
from geojax.learning.dependence._statistics.covariance import (
    compute_overall_covariances,
    normalize_covariance,
    restore_units,
)


class PartialDistanceCorrelation(Result):
    """The result of `partial_distance_correlation`. ``float(result)`` is its `correlation`.

    Attributes
    ----------
    correlation : array, shape ()
        From -1 to 1, on the scale of a bias-corrected squared distance correlation.
    covariance : array, shape ()
        On the scale of an unbiased squared distance covariance.

    Examples
    --------
    >>> x = [1, 2, 4, 8, 16]
    >>> float(partial_distance_correlation(x, [3, 1, 4, 1, 5], x))
    0.0
    """

    correlation: Array
    covariance: Array

    def __float__(self) -> float:
        return float(self.correlation)

    def _summary(self) -> dict[str, Any]:
        return {"correlation": self.correlation, "covariance": self.covariance}


@precise
def partial_distance_correlation(
    x: Any, y: Any, z: Any, *, x_space: Any = None, y_space: Any = None, z_space: Any = None
) -> PartialDistanceCorrelation:
    """Correlate the distances of `x` and `y` after projecting out those of `z`.

    This is a descriptive measure: it is not 0 under conditional independence, which
    `conditional_independence_test` tests. Works under `jax.jit`, `jax.vmap` and `jax.grad`.

    Parameters
    ----------
    x, y, z : array_like, shapes (n, *space.shape)
    x_space, y_space, z_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.

    Returns
    -------
    PartialDistanceCorrelation

    References
    ----------
    Székely and Rizzo (2014). Partial distance correlation with methods for dissimilarities. The
    Annals of Statistics 42(6).

    Examples
    --------
    >>> import numpy as np
    >>> x, z = np.random.default_rng(0).normal(size=(2, 100))
    >>> round(float(partial_distance_correlation(x, 2 * x, z).correlation), 6)
    1.0
    """
    given = {"x": (x, x_space), "y": (y, y_space), "z": (z, z_space)}
    samples = {k: as_sample(data, k, space, f"{k}_space") for k, (data, space) in given.items()}
    arrays = {name: sample[1] for name, sample in samples.items()}
    require_common_length(arrays, at_least=MIN_SAMPLE_COUNT)
    a, b, c = (build_distances(*sample) for sample in samples.values())
    fits = [compute_overall_covariances(*pair) for pair in ((a, b), (a, c), (b, c))]
    xy, xz, yz = (normalize_covariance(*fit)[1] for fit in fits)
    partial, tolerance = xy - xz * yz, get_epsilon(xy) ** 0.75
    correlation = normalize_covariance((partial, 1 - xz**2, 1 - yz**2), (tolerance, tolerance))
    covariance = restore_units(partial * safe_sqrt(fits[0][0][1:, 1]).prod(), a, b)
    values = convert_results((correlation, covariance), get_result_dtype(*arrays.values()))
    return PartialDistanceCorrelation(*values)
