"""Geodesic regression: least squares for a response on a manifold."""

from typing import Any

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced, stop_gradient, tensordot, xp
from geojax._core.inputs import as_count, as_floats, require_common_length
from geojax._core.jobs import require_memory, track_elapsed_time
from geojax._core.precision import precise
from geojax._core.random import as_key
from geojax._core.results import Result, static
from geojax._numerics.elementary import compute_norm
from geojax._numerics.linalg.factorizations import invert_lower
from geojax.geometry import Euclidean, Manifold
from geojax.geometry._internal import from_chart
from geojax.learning._common.models import (
    as_queries,
    as_response,
    get_column_names,
    require_defined,
    select_columns,
    to_unit_chart,
)
from geojax.learning._location.mean import compute_converged_mean
from geojax.learning._regression.geodesic_fit import (
    GeodesicProblem,
    prepare_problem,
    transform_slopes,
)
from geojax.learning._regression.geodesic_inference import GeodesicTests, run_slope_tests
from geojax.learning._regression.geodesic_inputs import (
    as_covariates,
    as_test_design,
    format_column_names,
    require_full_rank,
    whiten_covariates,
)
from geojax.learning._regression.geodesic_search import fit_geodesic
from geojax.learning._resampling.schemes import require_resample_memory


class GeodesicRegression(Result):
    """A fitted geodesic regression; see `geodesic_regression`.

    Attributes
    ----------
    space : Manifold
    center : array, shape (p,)
        The mean of each covariate.
    base_point : array, shape space.shape
        The fitted response at `center`.
    slopes : array, shape (p, *space.shape)
        Tangent vectors at `base_point`, per unit of each covariate.
    speeds : array, shape (p,)
        The lengths of the slopes.
    residual_variance : float
        The mean squared distance from the responses to their fitted values.
    r_squared : float
        One minus its ratio to the Fréchet variance of the responses.
    pvalue : float or None
        The p-value of no relation to any covariate. None without a key.
    pvalues : array, shape (p,), or None
        For each covariate, the p-value of a zero slope given the others. It is NaN, with a warning,
        for one that the design cannot test. None without a key, and in a traced call.
    statistic, null_distribution : float and array of shape (n_resamples,), or None
        What `pvalue` compares: the R² of a linear fit to tangent coordinates within strata, or
        with clusters a cluster-robust F statistic, and its resampled values.
    converged : bool
        It can be false only in a traced call; an eager one raises.
    n_iter : int
    response_shape : tuple of int
        The shape of one prediction.
    columns : tuple of str or None
        The covariates' names, if they came as a data frame or a named series.

    Examples
    --------
    >>> fit = geodesic_regression(None, [0, 1, 2, 3], [1, 3, 5, 7])
    >>> round(float(fit.intercept), 6), fit.slopes.round(6).tolist()
    (1.0, [[2.0]])
    """

    space: Manifold
    center: Array
    base_point: Array
    slopes: Array
    speeds: Array
    residual_variance: Array
    r_squared: Array
    pvalue: Array | None
    null_distribution: Array | None
    converged: Array
    n_iter: Array
    response_shape: tuple[int, ...] = static()
    columns: tuple[str, ...] | None = static()
    statistic: Array | None = None
    pvalues: Array | None = None

    @property
    def intercept(self) -> Array:
        """The fitted response where every covariate is zero."""
        return self.predict(np.zeros(self.center.shape[-1:], self.center.dtype)[None])[0]

    @precise
    def predict(self, X: Any) -> Array:
        """Return the fitted response at new values of the covariates.

        Parameters
        ----------
        X : array_like, shape (..., p), or (m,) for one covariate

        Returns
        -------
        array, shape (..., *response_shape)
        """
        X = as_floats(select_columns(X, self.columns, "X"), "X")
        X, batch = as_queries(Euclidean(len(self.center)), X, "X")
        shape = (*batch, *self.response_shape)
        return _predict_points(self.space, self.base_point, self.slopes, self.center, X, shape)

    @property
    def covariates(self) -> np.ndarray:
        """The covariates' names, or their indices if they have none."""
        return np.array(self.columns or range(self.center.shape[-1]))

    def _summary(self) -> dict[str, Any]:
        names = ("r_squared", "pvalue", "residual_variance", "converged")
        values = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        return {"space": str(self.space), **values}

    def _table(self) -> dict[str, Any]:
        tests = {} if self.pvalues is None else {"pvalue": self.pvalues}
        return {"covariate": self.covariates, "center": self.center, "speed": self.speeds, **tests}


@precise
def geodesic_regression(
    M: Manifold | None,
    X: Any,
    y: Any,
    *,
    key: Any = None,
    n_resamples: int = 999,
    clusters: Any = None,
    strata: Any = None,
    groups: Any = None,
) -> GeodesicRegression:
    """Fit ``y ≈ exp(base_point, Σ_j (x_j - center_j) slopes_j)`` by least squared distances.

    With one covariate the fit is a geodesic, and on Euclidean space it is ordinary least squares.
    If the fit from the mean leaves large residuals in a compact space, geodesics that wind round
    the space are searched too, with a penalty on speed. The fit is differentiable.

    Parameters
    ----------
    M : Manifold or None
        The space of the responses. None is Euclidean.
    X : array_like, shape (n,) or (n, p)
        Numeric covariates. Code categories as indicator columns.
    y : array_like, shape (n, *M.shape)
    key : int or JAX key, optional
        With a key, the covariates are tested: together by permutation, and each given the others
        by a wild bootstrap that allows unequal variances.
    n_resamples : int
        Static under jit.
    clusters : array_like, shape (n,), optional
        Labels of dependent rows, such as the subject; at least 8 distinct ones. Every test then
        resamples whole clusters, for effects between or within them. In eager calls only.
    strata, groups : array_like, shape (n,), optional
        Two names for labels, such as the site. The tests compare only rows with one label.

    Returns
    -------
    GeodesicRegression

    Raises
    ------
    RuntimeError
        If an eager call does not converge. A traced call reports that in `converged`.

    References
    ----------
    Fletcher, "Geodesic regression and the theory of least squares on Riemannian manifolds",
    International Journal of Computer Vision 105(2), 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import Sphere
    >>> t = np.arange(10.0)
    >>> y = np.column_stack([np.cos(t / 5), np.sin(t / 5), 0 * t])
    >>> fit = geodesic_regression(Sphere(3), t, y, key=0, n_resamples=99)
    >>> fit.speeds.round(6).tolist(), float(fit.pvalue)
    ([0.2], 0.01)
    """
    M, y, response_shape = as_response(y, M, "M")
    columns, X = get_column_names(X), as_covariates(X)
    n = require_common_length({"X": X, "y": y}, at_least=X.shape[1] + 1)
    n_resamples = as_count(n_resamples, "n_resamples")
    require_memory(
        40 * y.nbytes, f"Regressing {n:,} points of {M}", "Fit the model to a part of the sample."
    )
    center, T, R, column_units = whiten_covariates(X, y.dtype)
    names = format_column_names(X.shape[1], columns)
    require_full_rank(X, R, names)
    if (design := as_test_design(X, y, key, groups, clusters, strata)) is not None:
        key = as_key(key)
        require_resample_memory(n_resamples, 64)
    chart, y, unit = to_unit_chart(M, y)
    mean = compute_converged_mean(chart, y)
    with track_elapsed_time("Geodesic regression"):
        problem = prepare_problem(chart, y, mean.point, mean.variance)
        fit = jax.block_until_ready(fit_geodesic(problem, T, R))
    require_defined(M, fit.cost, "The residual variance")
    if not is_traced(fit.converged) and not fit.converged:
        raise RuntimeError(
            f"The geodesic regression in {M} did not converge. The responses may be too widely "
            "spread for one geodesic: check for outliers, use float64, or try kernel_regression."
        )
    tests = GeodesicTests()
    if design is not None:
        constants: tuple[Any, Any, Array, Array] = stop_gradient((problem, fit, T, R))
        tests = run_slope_tests(*constants, design, key, n_resamples, names)
    base_point, slopes, speeds = _restore_units(M, chart, fit.point, R, column_units, unit)
    return GeodesicRegression(
        space=M,
        center=center,
        base_point=base_point,
        slopes=slopes,
        speeds=speeds,
        residual_variance=fit.cost * unit * unit,
        r_squared=_compute_r_squared(problem, fit.cost),
        converged=fit.converged & mean.converged,
        n_iter=fit.n_iter,
        response_shape=response_shape,
        columns=columns,
        **tests._asdict(),
    )


def _compute_r_squared(problem: GeodesicProblem, cost: Array) -> Array:
    unexplained = cost / xp.where(problem.has_variation, problem.variance, 1)
    return xp.where(problem.has_variation, xp.maximum(1 - unexplained, 0), 0)


@backend.jit
def _restore_units(
    M: Manifold, chart: Manifold, geodesic: Array, R: Array, column_units: Array, unit: Array
) -> tuple[Array, Array, Array]:
    """Return the base point in `M`, and the slopes and speeds per unit of the covariates."""
    geodesic = transform_slopes(geodesic, invert_lower(R.T).T)
    factors = (unit / column_units).astype(R.dtype)
    coordinates = chart.to_coordinates(geodesic[0], geodesic[1:]) * factors[:, None]
    point = from_chart(M, geodesic[0] * unit)
    return point, M.from_coordinates(point, coordinates), compute_norm(coordinates)


@backend.jit(static_argnums=5)
def _predict_points(
    M: Manifold, point: Array, slopes: Array, center: Array, X: Array, shape: tuple[int, ...]
) -> Array:
    return M.exp(point, tensordot((X - center).astype(point.dtype), slopes)).reshape(shape)
