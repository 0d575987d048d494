"""Many weighted means of one sample, as the bootstrap and kernel regression need."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, matmul, stop_gradient, xp
from geojax._core.batching import map_chunks, recompute_masked_rows
from geojax._numerics.elementary import dot, get_epsilon
from geojax.geometry import Euclidean, Manifold
from geojax.geometry._internal import estimate_rounding_error
from geojax.learning._location.mean import compute_weighted_mean
from geojax.learning._location.spread import is_concentrated

_MAX_BROADCAST_STEPS = 24
_MAX_BROADCAST_ELEMENTS = 2**17  # so that temporaries stay in the processor's cache
_MAX_NUMPY_ELEMENTS = 2e7  # means times sample elements that NumPy handles in about 4 s
_MAX_NUMPY_WEIGHTS = 5e7  # kernel weights that NumPy computes in about the time to compile


class WeightedMeans(NamedTuple):
    """One mean for each row of weights, with its variance and whether it converged."""

    points: Array
    variances: Array
    converged: Array


def jit_for_means(function: Callable[..., Any], M: Manifold, X: Array, count: int) -> Any:
    """Apply `backend.jit` to a function whose calls will compute `count` means of `X` in all."""
    if isinstance(M, Euclidean):
        return _jit_cached(function, 0.0 if count * len(X) > _MAX_NUMPY_WEIGHTS else 0.7)
    return _jit_cached(function, 0.0 if count * X.size > _MAX_NUMPY_ELEMENTS else 5.0)


@functools.cache
def _jit_cached(function: Callable[..., Any], compile_seconds: float) -> Any:
    return backend.jit(function, compile_seconds=compile_seconds)


def compute_weighted_means(
    M: Manifold, X: Array, weights: Array, *, restart: bool = True
) -> WeightedMeans:
    """Inside `jit`, solve for each row of the (m, n) `weights`, which sum to 1.

    Without `restart`, a mean may be the local minimum below `M.mean_start`.
    """
    if isinstance(M, Euclidean):
        origin = stop_gradient(X).mean(axis=0)
        offsets = matmul(weights, X - origin)
        variances = matmul(weights, dot(X - origin, X - origin))[:, 0] - dot(offsets, offsets)[:, 0]
        return WeightedMeans(origin + offsets, variances, xp.isfinite(variances))

    def solve_row(row: Array) -> WeightedMeans:
        mean = compute_weighted_mean(M, X, row, None if restart else M.mean_start(X, row))
        return WeightedMeans(mean.point, mean.variance, mean.converged)

    if is_tracing() or len(weights) < 4:
        return backend.vmap(solve_row)(weights)
    # NumPy has no vmap, and a loop over the solver is mostly overhead. So it gets only the rows
    # that a broadcast iteration leaves unconverged, or not certainly at the lowest minimum.
    means = _iterate_by_broadcasting(M, X, weights)
    return recompute_masked_rows(means, ~means.converged, lambda i: solve_row(weights[i]))


def _iterate_by_broadcasting(M: Manifold, X: Array, weights: Array) -> WeightedMeans:
    uniform = np.full(len(X), 1 / len(X), X.dtype)
    center = compute_weighted_mean(M, X, uniform, M.mean_start(X, uniform))
    tolerance = estimate_rounding_error(M, center.point, X, uniform)
    tolerance = tolerance + get_epsilon(X) ** 0.8 * np.sqrt(np.abs(center.variance))
    # Negative weights can favour the far side of a compact space, in proportion to their size.
    l1_norms = np.abs(weights).sum(axis=1)
    margins = (m for m in (l1_norms.max(), 2, 1.001) if is_concentrated(M, center.point, X, m))
    is_unique = l1_norms <= next(margins, 0)
    if is_unique.any():
        steps = matmul(weights, M.log_coordinates(center.point, X))
        starts = M.exp(center.point, M.from_coordinates(center.point, steps))
    else:
        starts = X[weights.argmax(axis=1)]
    points, variances, converged = map_chunks(
        lambda rows: _take_secant_steps(M, X, rows[0], rows[1], tolerance),
        (weights, starts),
        _MAX_BROADCAST_ELEMENTS // X.size,
    )
    for i in np.flatnonzero(converged & ~is_unique):
        converged[i] = M.is_lowest_mean(points[i], X, weights[i])
    if M.convexity_radius != np.inf:  # gives shapes the orientation of X[0], as the solver does
        points = M.exp(X[0], M.log(X[0], points))
    return WeightedMeans(points, variances, converged)


def _take_secant_steps(
    M: Manifold, X: Array, weights: Array, starts: Array, tolerance: Array
) -> WeightedMeans:
    """Follow each row's negative gradient with the Barzilai-Borwein step length."""
    m = len(weights)
    means = WeightedMeans(np.array(starts), np.zeros(m, X.dtype), np.zeros(m, bool))
    active, points, previous = np.arange(m), starts, None
    for _ in range(_MAX_BROADCAST_STEPS):
        C = M.log_coordinates(points[:, None], X)
        direction = matmul(weights[active, None], C)[:, 0]
        norms = np.sqrt(dot(direction, direction))
        step, remaining = direction, norms
        if previous is not None:
            last_points, last_step, last_direction, last_norms = previous
            curvature = dot(last_direction, last_step) + dot(
                direction, M.log_coordinates(points, last_points)
            )
            secant = np.where(curvature > 0, dot(last_step, last_step) / curvature, 1)
            step = np.clip(secant, 0.1, 4) * direction
            remaining = norms * np.minimum(1, 4 * norms / last_norms)  # the norm after this step
        costs = dot(weights[active], dot(C, C)[..., 0]) - dot(direction, step)
        moved = M.exp(points, M.from_coordinates(points, step))
        is_done = ((norms <= tolerance) | (remaining <= tolerance))[:, 0]
        means.points[active], means.variances[active] = moved, costs[:, 0]
        means.converged[active] = is_done
        is_running = ~is_done & np.isfinite(norms[:, 0])
        if not is_running.any():
            break
        previous = [x[is_running] for x in (points, step, direction, norms)]
        active, points = active[is_running], moved[is_running]
    return means
