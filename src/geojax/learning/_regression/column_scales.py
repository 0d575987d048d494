"""The relative bandwidths of numeric columns, which do not depend on their units."""

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._numerics.elementary import compute_norm, dot, get_epsilon
from geojax._numerics.lbfgs import minimize_squares
from geojax.geometry import Manifold
from geojax.learning._common.kernel_weights import KernelNeighborhoods
from geojax.learning._common.models import choose_unit
from geojax.learning._location.mean import compute_weighted_mean
from geojax.learning._regression.duplicates import estimate_duplicate_radius

_MAX_FITTED_ROWS = 400
_MAX_STEPS = 12
_MAX_STANDARD_SCORE = 50  # beyond it a Gram matrix would lose the digits of the other rows
_NORMAL_IQR = 1.349
_LOG_RATIO_PRIOR_VARIANCE = 2.0  # shrinks the ratios towards those of standardised columns
_INITIAL_BANDWIDTHS = np.geomspace(0.04, 2.5, 6)  # in standard deviations


@backend.jit(compile_seconds=4)
def fit_column_scales(
    X: Array, M: Manifold, y: Array, folds: Array, detects_duplicates: Array
) -> tuple[Array, Array]:
    """Return a scale for each column of `X` in its units, and whether duplicates were found.

    The columns are standardised. Their log bandwidths then descend the cross-validated error of a
    Gaussian local mean of the tangent coordinates of `y` in `M`, on a subsample.
    """
    X, y = stop_gradient((X, y))
    deviations = _estimate_deviations(X)
    rows = np.linspace(0, len(X) - 1, min(len(X), _MAX_FITTED_ROWS)).round().astype(np.int32)
    X, y, folds = X[rows], y[rows], folds[rows]
    Z = xp.clip((X - xp.median(X, axis=0)) / deviations, -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
    uniform = xp.full(len(y), 1 / len(y), y.dtype)
    Y = M.log_coordinates(compute_weighted_mean(M, y, uniform, M.mean_start(y, uniform)).point, y)
    squares = _compute_squared_distances(Z)
    radius = xp.where(detects_duplicates, estimate_duplicate_radius(squares), 0)
    usable = (folds[:, None] != folds) & (squares >= radius**2)
    log_bandwidths = _minimize_error(Z.astype(y.dtype), Y / choose_unit(Y), usable)
    log_ratios = xp.nan_to_num(log_bandwidths - log_bandwidths.min())
    return deviations * xp.exp(xp.minimum(log_ratios, 20)).astype(X.dtype), radius > 0


def _estimate_deviations(X: Array) -> Array:
    """Return each column's standard deviation, or its robust estimate where outliers inflate it."""
    shifted = X - X[0]
    deviations = compute_norm((shifted - shifted.mean(axis=0)).T) / len(X) ** 0.5
    ordered = xp.sort(X, axis=0)
    robust = (ordered[-1 - len(X) // 4] - ordered[len(X) // 4]) / _NORMAL_IQR
    deviations = xp.where(robust > 0, xp.minimum(deviations, 2 * robust), deviations)
    return xp.where(deviations > 0, deviations, xp.where(X[0] == 0, 1, xp.abs(X[0])))


def _compute_squared_distances(Z: Array) -> Array:
    norms = dot(Z, Z)
    return xp.maximum(norms + norms.T - 2 * matmul(Z, Z.T), 0)


def _minimize_error(Z: Array, Y: Array, usable: Array) -> Array:
    """Return the log bandwidths of the columns of `Z`."""
    n, p = Z.shape

    def compute_error(log_bandwidths: Array) -> tuple[Array, Array]:
        S = Z * xp.exp(-log_bandwidths)
        neighborhoods = KernelNeighborhoods(_compute_squared_distances(S), usable)
        weights = neighborhoods.compute_weights(xp.ones((), Z.dtype), "gaussian")
        fitted = matmul(weights, Y)
        residuals = fitted - Y
        # The derivative in each log weight. Its rows sum to zero.
        G = weights * (matmul(residuals, Y.T) - dot(residuals, fitted))
        gradient = matmul(G.sum(axis=0), S * S) - 2 * (S * matmul(G, S)).sum(axis=0)
        return dot(residuals, residuals).sum(), 2 * gradient

    starts = xp.asarray(np.log(_INITIAL_BANDWIDTHS)[:, None] * np.ones(p), Z.dtype)
    errors = backend.map_rows(lambda start: compute_error(start)[0], starts)

    def evaluate(log_bandwidths: Array) -> tuple[Array, Array]:
        error, gradient = compute_error(log_bandwidths)
        log_ratios, penalty = log_bandwidths - log_bandwidths.mean(), 1 / _LOG_RATIO_PRIOR_VARIANCE
        return (
            error / errors.min() + penalty / n * matmul(log_ratios, log_ratios),
            gradient / errors.min() + 2 * penalty / n * log_ratios,
        )

    return minimize_squares(
        evaluate,
        lambda point, step: point + step,
        starts[errors.argmin()],
        p,
        scale=1.0,
        rounding_error=get_epsilon(Z),
        max_steps=_MAX_STEPS,
    ).point
