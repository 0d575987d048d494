"""Remove the additive effects of covariates from x and y, for a curve along one of them."""

from typing import Any

from geojax._core import backend
from geojax._core.backend import Array, convert_if_concrete, is_traced, xp
from geojax._numerics.elementary import get_epsilon
from geojax.geometry import Euclidean, MetricSpace
from geojax.learning._common.distances import Distances, build_distances
from geojax.learning.dependence._conditioning.design import Projection
from geojax.learning.dependence._statistics.residual_regression import Regression


@backend.custom_jvp
def _refuse_derivative(values: Array) -> Array:
    return values


@_refuse_derivative.defjvp
def _raise_for_derivative(*_: Any) -> Any:
    raise TypeError(
        "An adjusted curve selects regressors from the data, so jax.grad cannot differentiate it. "
        "Pass locations in every column of z as at, and leave out along and strata."
    )


def _keep_class_effect(values: Array, indicators: Array, projection: Projection) -> Array:
    """Subtract the effect of z that a joint fit on z and on the class `indicators` estimates.

    Plain residuals would also lose the part of the class effect that z predicts.
    """
    residuals, regressors = projection.project_out(values), projection.project_out(indicators)
    gram = regressors.T @ regressors
    ridge = get_epsilon(gram) ** 0.5 * (1 + xp.trace(indicators.T @ indicators) / len(values))
    effects = xp.linalg.solve(gram + ridge * xp.eye(len(gram)), regressors.T @ residuals)
    return residuals + (indicators - regressors) @ effects


def build_adjusted_distances(
    samples: tuple[tuple[MetricSpace, Array], ...],
    classes: list[Array | None],
    regression: Regression,
) -> tuple[Distances, Distances]:
    """Return the distances between the residuals of x and of y on z and the design's strata.

    A variable with `classes` is kept as it is; if both have them, y is.
    """
    for _, X in samples:
        _refuse_derivative(X)
    rows, coordinates, projection = (
        regression.rows,
        regression.coordinates,
        regression.fit.projection,
    )
    is_label = [c is not None and not is_traced(c) for c in classes]
    kept = 1 if is_label[1] else 0 if is_label[0] else None
    distances = []
    for i, values in enumerate(coordinates):
        if kept is None:
            values = projection.project_out(values)
        elif i != kept:
            values = _keep_class_effect(values, coordinates[kept], projection)
        # What remains of a variable that z determines is rounding error.
        is_determined = abs(values - values[0]).max() < 1e3 * get_epsilon(values)
        values = convert_if_concrete(xp.where(is_determined, 0, values)[xp.argsort(rows.order)])
        distances.append(build_distances(Euclidean(values.shape[1]), values))
    return distances[0], distances[1]
