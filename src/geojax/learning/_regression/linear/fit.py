"""Fit a linear model to tangent coordinates, or to squared distances."""

from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_traced
from geojax._core.inputs import as_codes, require_common_length
from geojax._core.precision import precise
from geojax.geometry import Manifold, MetricSpace
from geojax.geometry._internal import as_sample, require_space
from geojax.learning._calibration import MAX_DISTORTION
from geojax.learning._common.gower import compute_gower_matrix
from geojax.learning._regression.linear.anova import compute_residual_sum_of_squares
from geojax.learning._regression.linear.design_matrix import DesignMatrix, normalize_columns
from geojax.learning._regression.linear.formula import Variables
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.model import LinearModel
from geojax.learning._regression.linear.tangent import compute_tangent_sample
from geojax.learning._resampling.design import as_design

_compute_tangent_vectors = backend.jit(lambda M, p, coordinates: M.from_coordinates(p, coordinates))


@precise
def fit_linear_model(
    M: MetricSpace,
    Y: Any,
    formula: str,
    data: Any,
    *,
    distance_based: bool = False,
    clusters: Any = None,
    strata: Any = None,
) -> LinearModel:
    """Fit points to a formula of factors and covariates by least squares.

    On a manifold the responses are the logarithms at the Fréchet mean, and time and memory are
    linear in n. A distance-based model partitions squared distances, as PERMANOVA does. The fit
    reads a table, so it cannot run under `jax.jit`.

    Parameters
    ----------
    M : MetricSpace
    Y : array_like, shape (n, *M.shape)
    formula : str
        A right-hand side in the notation of formulaic, such as ``"log(size) * sex + C(site)"``.
        Its expressions are run as Python code, so it must come from a trusted source.
    data : data frame or dict
        One row for each point. Text, booleans and categories are factors.
    distance_based : bool
        Whether to use distances on a manifold too. Other spaces always use them.
    clusters : array_like of shape (n,), or the name of a column, optional
        Labels of dependent rows, such as subjects. The tests resample whole clusters.
    strata : array_like of shape (n,), or the name of a column, optional
        Labels of blocks. The tests use only differences within a stratum.

    Returns
    -------
    LinearModel

    Raises
    ------
    ValueError
        If a term is aliased or has an empty cell, or if distances in the tangent space are wrong
        by more than 10%.

    Examples
    --------
    >>> import numpy as np
    >>> from geojax.geometry import Sphere
    >>> rng = np.random.default_rng(0)
    >>> data = {"age": rng.uniform(20, 80, 40), "sex": ["F", "M"] * 20}
    >>> trend = np.outer(data["age"], [0.01, 0, 0]) + [0, 0, 1]
    >>> Y = Sphere(3).project(rng.normal(trend, 0.1))
    >>> table = fit_linear_model(Sphere(3), Y, "log(age) * sex", data).compute_anova(key=0)
    >>> table.terms, (table.pvalues < 0.01).tolist()
    (('log(age)', 'sex', 'log(age):sex'), [True, False, False])
    """
    Y = as_concrete_sample(M, Y, "Y")
    n, variables = require_common_length({"Y": Y}, at_least=2), Variables(data)
    design = DesignMatrix(formula, variables, n)
    design.require_full_rank()
    clusters = _as_row_codes(clusters, "clusters", variables)
    strata = _as_row_codes(strata, "strata", variables)
    as_design(n, clusters, strata)
    matrix = design.build_rows(design.values, n, centered=False)
    if uses_distances(M, distance_based):
        fields = {"gower_matrix": np.asarray(compute_gower_matrix(M, widen_sample(Y)))}
        responses = InnerProducts.from_matrix(fields["gower_matrix"])
    else:
        fields = _fit_tangent_model(M, Y, matrix)
        responses = InnerProducts.from_coordinates(fields["coordinates"])
    total = require_variation(responses, Y, "Y")
    return LinearModel(
        M,
        formula,
        tuple(term.name for term in design.terms),
        design.get_column_names(),
        matrix,
        np.float64(1 - compute_residual_sum_of_squares(responses, design.centered) / total),
        variables.arrays,
        tuple(variables.categories.items()),
        clusters,
        strata,
        **fields,
    )


def as_concrete_sample(M: Any, X: Any, name: str) -> np.ndarray:
    """Return a checked sample whose values are known."""
    require_space(M, "M")
    X = as_sample(X, name, M, "M")[1]
    if is_traced(X) or backend.is_tracing():
        raise TypeError(
            f"{name} cannot be traced: the labels and the data determine array shapes. Call this "
            "function outside jax.jit, jax.vmap and jax.grad."
        )
    return np.asarray(X)


def widen_sample(X: np.ndarray) -> np.ndarray:
    """Convert points to float64, since differences of sums of squares cancel digits."""
    return X.astype(float, copy=False) if X.dtype.kind == "f" else X


def uses_distances(M: MetricSpace, distance_based: Any) -> bool:
    """Tell whether a method works on distances, and not on tangent coordinates."""
    if not isinstance(distance_based, bool | np.bool_):
        raise TypeError(f"distance_based must be True or False, not {distance_based!r}.")
    return bool(distance_based) or not isinstance(M, Manifold)


def require_variation(responses: InnerProducts, X: np.ndarray, name: str) -> float:
    """Return the total sum of squares, after refusing a sample of one repeated point."""
    total = float(responses.get_diagonal().sum())
    if not np.isfinite(total):
        raise ValueError(f"The squared distances in {name} overflow. Rescale {name}.")
    if total <= 0 or ((X[0] == X[-1]).all() and (X[0] == X).all()):
        raise ValueError(f"All samples of {name} are the same point, so there is nothing to test.")
    return total


def _as_row_codes(labels: Any, name: str, variables: Variables) -> Array:
    if isinstance(labels, str):
        if labels not in variables:
            raise ValueError(f"{name} is {labels!r}, which is not a column of data.")
        labels = variables.columns[labels]
    return None if labels is None else as_codes(labels, name)


def _fit_tangent_model(M: Any, Y: np.ndarray, matrix: np.ndarray) -> dict[str, Any]:
    sample = compute_tangent_sample(M, Y)
    if sample.distortion > MAX_DISTORTION:
        raise ValueError(
            f"Y is too widely spread for one tangent space of {M}: distances in it are wrong by "
            f"{sample.distortion:.0%}, and the limit is {MAX_DISTORTION:.0%}. Pass "
            "distance_based=True, or look for outliers and reflected samples."
        )
    columns, scales = normalize_columns(matrix)
    Q, R = np.linalg.qr(columns)
    projections = Q.T @ sample.coordinates
    coefficients = np.linalg.solve(R, projections) / scales[:, None]
    vectors = np.vstack([coefficients, sample.coordinates - Q @ projections])
    vectors = np.asarray(_compute_tangent_vectors(M, sample.mean, vectors))
    return {
        "mean": sample.mean.astype(Y.dtype),
        "coefficients": vectors[: len(R)],  # float64, since predictions cancel their digits
        "residuals": vectors[len(R) :].astype(Y.dtype),
        "coordinates": sample.coordinates,
        "distortion": np.float64(sample.distortion),
        "hessian_traces": sample.hessian_traces,
    }
