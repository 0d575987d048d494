"""Distance correlation, over all the data and locally along covariates."""

from typing import Any

import numpy as np

from geojax._core.backend import Array, is_traced, xp
from geojax._core.inputs import require_common_length
from geojax._core.precision import precise
from geojax._core.results import Result, static
from geojax.geometry._internal import as_sample
from geojax.learning._common.distances import build_distances, convert_results, get_result_dtype
from geojax.learning.dependence._conditioning.data import ConditionalData
from geojax.learning.dependence._statistics.covariance import Estimates, estimate_overall_dependence


class DistanceCorrelation(Result):
    """The result of `distance_correlation`.

    Attributes
    ----------
    covariance_squared : array, shape ()
        The plug-in estimate. It can be negative if a distance is not of negative type.
    correlation : array, shape ()
        The plug-in estimate, from 0 to 1, and 0 where the covariance is negative. It is biased
        upwards, more so in many dimensions.
    corrected_correlation_squared : array, shape ()
        From unbiased covariances: signed, and about 0 under independence. It is 0 for fewer than
        four samples.

    Examples
    --------
    >>> distance_correlation([0, 0, 1, 1], [0, 1, 0, 1])
    DistanceCorrelation
      covariance_squared             0
      correlation                    0
      corrected_correlation_squared  -0.5
    """

    covariance_squared: Array
    correlation: Array
    corrected_correlation_squared: Array

    def _summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Estimates._fields}


@precise
def distance_correlation(
    x: Any, y: Any, *, x_space: Any = None, y_space: Any = None
) -> DistanceCorrelation:
    """Measure dependence of any form between two samples, from their distances alone.

    Works under `jax.jit`, `jax.vmap` and `jax.grad`.

    Parameters
    ----------
    x, y : array_like, shapes (n, *x_space.shape) and (n, *y_space.shape)
    x_space, y_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.

    Returns
    -------
    DistanceCorrelation

    Examples
    --------
    >>> round(float(distance_correlation([1, 2, 3], [10, 20, 5]).correlation), 4)
    0.7622
    """
    x_space, x = as_sample(x, "x", x_space, "x_space")
    y_space, y = as_sample(y, "y", y_space, "y_space")
    require_common_length({"x": x, "y": y}, at_least=2)
    estimates = estimate_overall_dependence(
        build_distances(x_space, x), build_distances(y_space, y)
    )
    return DistanceCorrelation(*convert_results(estimates, get_result_dtype(x, y)))


class Located(Result):
    """The fields that every result along z shares."""

    locations: Any
    bandwidth: Array
    effective_size: Array
    supported: Array
    labels: tuple[tuple[str | None, Any], ...] = static()
    z_name: str | None = static(default=None, kw_only=True)
    is_adjusted: bool = static(default=False, kw_only=True)
    is_balanced: bool = static(default=False, kw_only=True)
    rank: int | None = static(default=None, kw_only=True)

    @staticmethod
    def collect_fields(data: ConditionalData) -> dict[str, Any]:
        """Return those fields but `rank`. Labels are not arrays to JAX, so they are kept apart."""
        at, weights = data.at, data.balanced_weights
        names = (None,) * len(at.labels) if at.columns is None else at.columns
        given = (at.labels.get(name or "z") for name in names)
        labels = [None if column is None else tuple(column.tolist()) for column in given]
        return {
            "locations": at.points[:, 0] if at.space is None and at.dim == 1 else at.points,
            "bandwidth": data.bandwidth.astype(get_result_dtype(data.z.points)),
            "effective_size": weights.effective_size.astype(data.dtype),
            "supported": weights.supported,
            "labels": tuple(zip(names, labels, strict=True)),
            "z_name": at.name,
            "is_adjusted": data.is_adjusted,
            "is_balanced": any(c is not None and not is_traced(c) for c in data.classes),
        }

    @property
    def at(self) -> Any:
        """The locations in the form of z: an array of m rows, or a dict of columns."""
        if not self.labels:
            return self.locations
        n_numeric = sum(values is None for _, values in self.labels)
        by_column = self.locations[..., None] if n_numeric == 1 else self.locations
        numbers = (by_column[..., i] for i in range(n_numeric))
        columns = {k: next(numbers) if v is None else np.array(v) for k, v in self.labels}
        return columns.get(None, columns)

    def _summary(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("is_adjusted", "is_balanced", "rank")}
        summary = {"bandwidth": self.bandwidth} if np.size(self.bandwidth) else {}
        return summary | {name: value for name, value in options.items() if value}

    def _build_table(self, *names: str) -> dict[str, Any]:
        """Return a table of the named fields, between the locations and their support."""
        at = self.at
        if not isinstance(at, dict):
            at = np.asarray(at)
            flat = at.reshape(len(at), at.size // max(len(at), 1))
            numbered = {f"at_{i}": column for i, column in enumerate(flat.T[:4])}
            at = {self.z_name or "at": at} if at.ndim == 1 else numbered
            at = at if flat.shape[1] <= 4 else {"location": np.arange(len(flat))}
        values = {name: getattr(self, name) for name in (*names, "effective_size", "supported")}
        return {(f"z_{k}" if k in values else k): v for k, v in at.items()} | values


class LocalCorrelation(Located):
    """The result of `local_distance_correlation`.

    Attributes
    ----------
    at : array or dict of arrays
        The m locations, in the form that z had, with only the covariate that the curve follows.
    covariance_squared, correlation, corrected_correlation_squared : array, shape (m,)
        As in `DistanceCorrelation`, at each location. The third is the effect size to report.
    bandwidth : array, shape () or (numeric columns,)
    effective_size : array, shape (m,)
        The number of equally weighted rows that would be as informative as the kernel's weights.
    supported : array of bool, shape (m,)
        False where the effective size is under 10 (5 for any class of a label, 6 for clusters), or
        the location lies outside the data. Values there are finite, but carry no information.
    is_adjusted : bool
        Whether x and y were replaced by their residuals on z. The covariance then has no unit.
    is_balanced : bool
        Whether x or y is a label, whose classes have equal weight in the corrected correlation.
    rank : int or None
        The largest number of features at a location above 5,000 rows, and otherwise None.
    z_name : str or None
        The name of a z that was a Series.

    Examples
    --------
    >>> import numpy as np
    >>> x, z = np.random.default_rng(0).normal(size=(2, 100))
    >>> local_distance_correlation(x, x, z, at=[0, 50]).supported.tolist()
    [True, False]
    """

    covariance_squared: Array
    correlation: Array
    corrected_correlation_squared: Array

    def _table(self) -> dict[str, Any]:
        return self._build_table(*Estimates._fields)


def build_curve(data: ConditionalData) -> LocalCorrelation:
    """Estimate the dependence at the locations of `data`."""
    w, rank = data.weights.values, None
    estimates = Estimates(w[0], w[0], w[0])
    if w.size:
        m, is_balanced = w.shape[1], data.balanced_weights is not data.weights
        fit = data.fit_locally(xp.hstack([w, data.balanced_weights.values]) if is_balanced else w)
        covariance, correlation, corrected = fit.estimates
        estimates, rank = Estimates(covariance[:m], correlation[:m], corrected[-m:]), fit.rank
    values = Estimates(*convert_results(estimates, data.dtype))._asdict()
    return LocalCorrelation(**Located.collect_fields(data), **values, rank=rank)


@precise
def local_distance_correlation(
    x: Any,
    y: Any,
    z: Any,
    *,
    at: Any = None,
    bandwidth: Any = None,
    kernel: str = "gaussian",
    along: str | int | None = None,
    clusters: Any = None,
    strata: Any = None,
    x_space: Any = None,
    y_space: Any = None,
    z_space: Any = None,
) -> LocalCorrelation:
    """Measure the dependence between `x` and `y` among the rows near each of some values of `z`.

    With several covariates the curve follows one of them, adjusted for the others. Where x or y is
    a label, the corrected correlation weights its classes equally, so that it does not follow their
    proportions. Works under `jax.jit` and `jax.vmap`, and without adjustment under `jax.grad`.

    Parameters
    ----------
    x, y : array_like, shapes (n, *x_space.shape) and (n, *y_space.shape)
    z : array_like, data frame or dict of columns
        Numbers of shape (n,) or (n, r), columns that mix numbers and categories, or points of
        `z_space`.
    at : optional
        The m locations; by default a grid from the 5th to the 95th percentile. A dict with one
        column selects it as `along` does. Locations in the form of the whole of `z`, in which a
        single value is repeated, put the kernel on every column: categories must then match
        exactly, and nothing is adjusted.
    bandwidth : float, sequence, dict or {"scott", "min_covariance"}, optional
        In the units of `z`: one number, or one for each column of `at`. The default is Scott's
        rule, narrowed if `x` and `y` both follow `z` so closely that their trends would pass for
        dependence inside the kernel. ``"min_covariance"`` minimises the mean local covariance
        among bandwidths whose median effective size is at least 25.
    kernel : {"gaussian", "epanechnikov"}
        The bandwidth is the standard deviation of the first, and the radius of the second.
    along : str or int, optional
        The numeric column of `z` that the curve follows. All of `z` is regressed out of x and y,
        and its categories are pooled. The default is the first column with over 20 distinct values,
        or if `z` is traced the first. A z of one numeric column and two categories gives a curve
        for each category instead.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as subjects. The corrected correlation then uses only pairs
        of rows from different clusters.
    strata : array_like, shape (n,), optional
        Labels, such as sites, whose effects are regressed out.
    x_space, y_space, z_space : MetricSpace, optional
        By default Euclidean for numbers, and Discrete for strings, booleans and categories.

    Returns
    -------
    LocalCorrelation

    References
    ----------
    Pan, Wang, Wen, Styner and Zhu (2017). Conditional local distance correlation for
    manifold-valued data. PMC5606211.

    Examples
    --------
    >>> import numpy as np
    >>> x, noise, z = np.random.default_rng(0).normal(size=(3, 300))
    >>> y = np.where(z > 0, x, noise)
    >>> curve = local_distance_correlation(x, y, z, at=[-1, 1])
    >>> (curve.corrected_correlation_squared > 0.5).tolist()
    [False, True]
    """
    design = {"along": along, "clusters": clusters, "strata": strata}
    return build_curve(
        ConditionalData((x, y, z), (x_space, y_space, z_space), at, bandwidth, kernel, **design)
    )
