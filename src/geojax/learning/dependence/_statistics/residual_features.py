"""Features of what z leaves unexplained in one variable."""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array, is_tracing, while_loop, xp
from geojax.learning import _calibration as calibration
from geojax.learning.dependence._conditioning.design import (
    Projection,
    combine_columns,
    compute_principal_axes,
    decompose_gram,
    divide_or_zero,
    get_rank_tolerance,
    keep_columns,
    sum_squares,
)

_MAX_REFIT_COUNT = 30
_REFIT_TOLERANCE = 0.05  # of the outlier radius


class Features(NamedTuple):
    """The residuals of one variable: its principal components, and nonlinear functions of them."""

    linear: Array
    nonlinear: Array


def rotate_to_components(residuals: Array) -> Array:
    """Return the principal components, scaled so that the first has a mean square of 1.

    A component with under 1 / n of the first one's variance cannot move a statistic by one standard
    deviation, and is dropped.
    """
    n, (values, axes) = len(residuals), compute_principal_axes(residuals)
    is_kept = (n * values > values[0]) | (np.arange(len(values)) == 0)
    axes = divide_or_zero(axes, (values[0] / n) ** 0.5)
    return combine_columns(residuals, keep_columns(axes, is_kept))


def _compute_nonzero_quantile(norms: Array, level: float) -> Array:
    """Return a quantile of the norms that are above rounding error."""
    ordered = xp.sort(norms)
    count = (ordered > 100 * np.finfo(norms.dtype).eps * ordered[-1]).sum()
    return ordered[len(norms) - 1 - ((1 - level) * count).astype(np.int32)]


def compute_medians(matrix: Array) -> Array:
    """Return the upper median of each column, which is one of its values."""
    return xp.sort(matrix.T, axis=1)[:, len(matrix) // 2]


def compute_min_radius(coordinates: Array) -> Array:
    """Return the typical distance from a value that most rows share, or 0 if there is none.

    A rare class or a nonzero count at that distance is no outlier.
    """
    distances = sum_squares(coordinates - compute_medians(coordinates), 1) ** 0.5
    is_inflated = (distances == 0).mean() >= 0.5
    return xp.where(is_inflated, _compute_nonzero_quantile(distances, 0.5), 0)


def shrink_outliers(
    projection: Projection, multiple: float, coordinates: Array, start: Array, min_radius: Array
) -> Array:
    """Move the rows that lie far from a robust fit on `projection` towards that fit.

    A residual of norm r beyond a radius c is shortened to c² / r. The radius is `multiple` times a
    quantile of the norms. The iteration begins with the fit of `start`.
    """

    def refit(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        current, _, count = state
        residuals = coordinates - current + projection.project_out(current)
        norms = sum_squares(residuals, 1) ** 0.5
        quantile = _compute_nonzero_quantile(norms, calibration.OUTLIER_QUANTILE)
        radius = multiple * xp.maximum(quantile, min_radius)
        excess = xp.where(norms > radius, 1 - divide_or_zero(radius, norms) ** 2, 0)
        updated = coordinates - excess[:, None] * residuals
        return updated, xp.abs(updated - current).max() > _REFIT_TOLERANCE * radius, count + 1

    state = start, xp.ones((), bool), xp.zeros((), np.int32)
    return while_loop(lambda s: s[1] & (s[2] < _MAX_REFIT_COUNT), refit, state)[0]


def _build_nonlinear_features(components: Array) -> Array:
    """Return the main nonlinear parts of the distances from each row to landmark rows.

    The first is close to the norm of the row. Variances fall as the eigenvalues of the distance
    kernel do, and the first is 1.
    """
    n = len(components)
    count = min(n, calibration.NONLINEAR_LANDMARK_COUNT)
    rows, norms = np.arange(count) * n // count, sum_squares(components, 1)[None]
    lifted = xp.concatenate([components.T, norms, xp.ones_like(norms)])
    landmarks = xp.concatenate(
        [-2 * components[rows].T, xp.ones_like(norms[:, rows]), norms[:, rows]]
    )
    squares = landmarks.T @ lifted
    in_place = {} if is_tracing() else {"out": squares}
    distances = xp.sqrt(xp.maximum(squares, 0, **in_place), **in_place).T
    linear = Projection(components[:, :0]).extend(components[:, : n // 4])
    coefficients = linear.compute_coefficients(distances)
    gram = distances.T @ distances - coefficients.T @ coefficients
    values, axes = (x[..., : calibration.NONLINEAR_RANK] for x in decompose_gram(gram))
    is_kept = values > get_rank_tolerance(values) * n
    scales = divide_or_zero(n**0.5, (values * values[0]) ** 0.25)
    return linear.project_out(combine_columns(distances, keep_columns(axes * scales, is_kept)))


def _is_two_valued(coordinates: Array) -> Array:
    """Tell whether the rows take at most two values, so that every function of them is linear."""
    is_first = (coordinates == coordinates[0]).all(axis=1)
    return (is_first | (coordinates == coordinates[xp.argmin(is_first)]).all(axis=1)).all()


def build_features(projection: Projection, coordinates: Array, robust: Array) -> Features:
    """Return the features of `robust`, which is `coordinates` with its outliers shrunk.

    The nonlinear ones have not been projected yet.
    """
    linear = rotate_to_components(projection.project_out(robust))
    nonlinear = _build_nonlinear_features(projection.correct_leverage(linear))
    is_kept = xp.full(nonlinear.shape[1], ~_is_two_valued(coordinates))
    return Features(linear, keep_columns(nonlinear, is_kept))


def measure_unexplained(coordinates: Array, projection: Projection) -> Array:
    """Return the share of the variance that remains after projection, or 0 for a constant."""
    total = len(coordinates) * coordinates.var(axis=0).sum()
    return divide_or_zero((projection.project_out(coordinates) ** 2).sum(), total)
