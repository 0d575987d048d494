"""The global fit of a geodesic, which on a compact space may wind round it several times.

A winding fit is found as a phase is unwrapped: fit the few rows nearest to one row, where nothing
winds, then double the number of rows and refit until all are used.
"""

import math
from typing import Any

import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import select_tree
from geojax._numerics.elementary import dot, get_epsilon
from geojax._numerics.linalg.factorizations import cholesky, invert_lower
from geojax._numerics.solvers import SolverResult, minimize_with_restarts
from geojax.geometry import Euclidean, Manifold
from geojax.learning._calibration import WINDING_REMOTE_FRACTION
from geojax.learning._location.spread import find_remote_samples
from geojax.learning._regression import geodesic_fit
from geojax.learning._regression.geodesic_fit import (
    GeodesicProblem,
    attach_fit_derivative,
    build_constant_geodesic,
    evaluate_geodesic,
    minimize_locally,
    move_base_point,
    transform_slopes,
)

_FIRST_WINDOW_DIVISORS = (4, 16, 64, 256)  # each resolves about four times as many turns
_ANCHOR_QUANTILES = (0.2, 0.8)
_SLAB_DIVISORS = (8,)
_STEPS_PER_WINDOW = 4
_TRANSPORT_SEGMENTS = 32
_SMALL_SAMPLE_COUNT = 15  # up to this many rows, one remote residual starts the search
_MIN_RELATIVE_COST = 1e-6  # of the variance; fits that are closer than this count as exact


def fit_geodesic(problem: GeodesicProblem, T: Array, R: Array) -> SolverResult:
    """Fit to the covariates ``T @ R``, differentiably. The cost is the mean squared residual."""
    M = problem.space
    if isinstance(M, Euclidean):
        return _fit_linear(problem, T)
    data: tuple[GeodesicProblem, Array] = stop_gradient((problem, T))
    start = build_constant_geodesic(data[0].mean, T.shape[1])
    if M.convexity_radius == np.inf:
        return attach_fit_derivative(M, descend_from(*data, start), T, problem.y)

    def minimize(start: Array) -> SolverResult:
        fit = descend_from(*data, start)
        criterion = compute_criterion(data[0], fit.point, fit.cost, len(T))
        return fit._replace(cost=xp.where(fit.converged, criterion, xp.finfo(T.dtype).max / 2))

    fit = minimize_with_restarts(
        minimize,
        start,
        lambda *_: _search_windings(*data, stop_gradient(R)),
        lambda best: ~has_remote_residuals(*data, best.point),
        1,
    )
    fit = fit._replace(cost=_compute_mean_square(*data, fit.point))
    fit = attach_fit_derivative(M, fit, T, problem.y)
    return fit._replace(point=_orient_like(M, problem.mean, fit.point))


def descend_from(problem: GeodesicProblem, T: Array, start: Array) -> SolverResult:
    """Find the local minimum below `start`, with every row weighted equally."""
    weights = xp.full(len(T), 1 / len(T), T.dtype)
    return minimize_locally(problem, T, weights, start, np.int32(geodesic_fit.MAX_STEPS))


@backend.jit
def _fit_linear(problem: GeodesicProblem, T: Array) -> SolverResult:
    slopes = matmul(T.T, problem.tangents) / len(T)
    residuals = problem.tangents - matmul(T, slopes)
    cost = dot(residuals, residuals).mean()
    geodesic = xp.concatenate([problem.mean[None], slopes])
    return SolverResult(geodesic, cost, xp.isfinite(cost), xp.int32(0))


@backend.jit
def _compute_mean_square(problem: GeodesicProblem, T: Array, geodesic: Array) -> Array:
    M = problem.space
    return M.squared_dist(evaluate_geodesic(M, geodesic, T), problem.y).mean()


@backend.jit
def _orient_like(M: Manifold, mean: Array, geodesic: Array) -> Array:
    """Where several arrays stand for one point, as for shapes, take the one nearest to `mean`."""
    return move_base_point(M, geodesic, M.exp(mean, M.log(mean, geodesic[0])))


@backend.jit
def compute_criterion(problem: GeodesicProblem, geodesic: Array, cost: Array, count: int) -> Array:
    """Return minus twice the log likelihood of `count` independent rows, plus a penalty on speed.

    A fast enough geodesic passes near any points of a torus, so the cost alone cannot decide.
    """
    slopes = problem.space.to_coordinates(geodesic[0], geodesic[1:])
    variance = xp.where(problem.has_variation, problem.variance, 1)
    penalty = 2 * len(geodesic) * xp.log1p((slopes * slopes).sum() / variance)
    return (count - 2) * xp.log(cost / variance + _MIN_RELATIVE_COST) + penalty


@backend.jit
def has_remote_residuals(problem: GeodesicProblem, T: Array, geodesic: Array) -> Array:
    """Tell whether the residuals are large enough for a winding geodesic to fit better."""
    M = problem.space
    count = find_remote_samples(M, evaluate_geodesic(M, geodesic, T), problem.y).sum()
    return count > WINDING_REMOTE_FRACTION * max(0, len(T) - _SMALL_SAMPLE_COUNT)


def _list_window_sizes(n: int, divisors: tuple[int, ...], min_size: int) -> list[int]:
    return sorted({min(n, max(math.ceil(n / d), min_size)) for d in divisors}, reverse=True)


def _plan_searches(T: Array, R: Array) -> tuple[Array, Array, Array]:
    """Return each search's first row, the order in which it adds rows, and its first row count."""
    (n, p), searches = T.shape, []
    anchors = [dot(T, T).argmin(), *(xp.argsort(T[:, 0])[int(q * n)] for q in _ANCHOR_QUANTILES)]
    for anchor in anchors:
        distances = dot(T - T[anchor], T - T[anchor])[:, 0]
        sizes = _list_window_sizes(n, _FIRST_WINDOW_DIVISORS, p + 2)
        searches += [(anchor, distances, size) for size in sizes]
    # Among many covariates no ball is narrow in the one that winds, but a slab across it is.
    for column in matmul(T, R).T if p > 1 else ():
        sizes = _list_window_sizes(n, _SLAB_DIVISORS, 2 * p + 2)
        searches += [(anchors[0], xp.abs(column - column[anchors[0]]), size) for size in sizes]
    rows, keys, counts = (xp.asarray(values) for values in zip(*searches, strict=True))
    return rows, xp.argsort(xp.argsort(keys, axis=1), axis=1), counts


@backend.jit
def _whiten_window(offsets: Array, is_used: Array) -> tuple[Array, Array, Array]:
    """Return a window's weights, and the Cholesky factor of its moments with the inverse."""
    weights = is_used.astype(offsets.dtype) / is_used.sum().astype(offsets.dtype)
    ridge = get_epsilon(offsets) ** 0.5 * xp.eye(offsets.shape[1], dtype=offsets.dtype)
    L = cholesky(matmul(offsets.T * weights, offsets) + ridge)
    return weights, L, invert_lower(L)


def _grow_windows(
    problem: GeodesicProblem, offsets: Array, ranks: Array, count: Array, start: Array
) -> tuple[Array, Array]:
    """Fit the `count` rows of lowest rank, then twice as many, and so on; return the cost too.

    The cost is infinite if a window is fitted worse than a constant fits the whole sample.
    """
    n = len(offsets)

    def refit_window(state: Any) -> Any:
        count, geodesic, _ = state
        weights, L, inverse = _whiten_window(offsets, ranks < count)
        start, steps = transform_slopes(geodesic, L.T), np.int32(_STEPS_PER_WINDOW)
        fit = minimize_locally(problem, matmul(offsets, inverse.T), weights, start, steps)
        is_promising = fit.cost < problem.variance * (1 - 2 / count)
        cost = xp.where(is_promising, fit.cost, xp.inf)
        return 2 * count, transform_slopes(fit.point, inverse.T), cost

    def should_continue(state: Any) -> Array:
        return (state[0] < 2 * n) & xp.isfinite(state[2])

    return backend.while_loop(should_continue, refit_window, (count, start, problem.variance))[1:]


def _search_windings(problem: GeodesicProblem, T: Array, R: Array) -> Array:
    """Return the best geodesic that growing windows lead to, as a start for the full descent."""
    (n, p), (rows, ranks, counts) = T.shape, _plan_searches(T, R)

    def run_search(state: Any) -> Any:
        i, best, _ = state
        origin = xp.take(T, rows[i], axis=0)
        start = build_constant_geodesic(xp.take(problem.y, rows[i], axis=0), p)
        geodesic, cost = _grow_windows(problem, T - origin, ranks[i], counts[i], start)
        criterion = compute_criterion(problem, geodesic, cost, n)
        best = select_tree(criterion < best[0], (criterion, geodesic, origin), best)
        return i + 1, best, has_remote_residuals(problem, T - best[2], best[1])

    constant = build_constant_geodesic(problem.mean, p)
    state = xp.int32(0), (xp.full((), xp.inf, T.dtype), constant, 0 * T[0]), xp.array(True)
    state = backend.while_loop(lambda s: s[2] & (s[0] < len(rows)), run_search, state)
    _, geodesic, origin = state[1]
    return _shift_origin(problem.space, geodesic, -origin)


@backend.jit(compile_seconds=3)
def _shift_origin(M: Manifold, geodesic: Array, shift: Array) -> Array:
    """Move the base point to the covariates `shift`, in segments that each minimise length."""

    def follow_segment(_: Array, geodesic: Array) -> Array:
        target = evaluate_geodesic(M, geodesic, shift / _TRANSPORT_SEGMENTS)
        return move_base_point(M, geodesic, target)

    return backend.fori_loop(0, _TRANSPORT_SEGMENTS, follow_segment, geodesic)
