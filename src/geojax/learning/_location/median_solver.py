"""The minimiser of a weighted sum of distances, on any manifold."""

import functools
from typing import Any, NamedTuple

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import select_tree
from geojax._numerics.elementary import dot, get_epsilon, safe_sqrt, with_derivative_of
from geojax._numerics.solvers import (
    SolverResult,
    attach_implicit_derivative,
    minimize_with_restarts,
    should_accept_step,
)
from geojax.geometry import Manifold
from geojax.geometry._internal import estimate_rounding_error
from geojax.learning._location.spread import find_remote_samples, is_concentrated

_MAX_STEPS = 2000
_MAX_REFINEMENT_STEPS = 20
_MAX_RESTARTS = 24
_MAX_RESTARTS_FOR_OUTLIERS = 5  # where at most _MAX_OUTLIER_WEIGHT lies far from the first guess
_MAX_OUTLIER_WEIGHT = 0.15
_UNIQUENESS_MARGIN = 4 / 3  # a median is unique within a quarter of the way to the cut locus


class _Terms(NamedTuple):
    """The cost near a point: a cone at the nearest sample, and a smooth part from the others."""

    cost: Array
    nearest_coordinates: Array
    nearest_weight: Array
    """The weight of the nearest sample and of its duplicates."""
    negative_gradient: Array
    """That of the smooth part."""
    curvature_bound: Array
    """The largest second derivative of the smooth part in a flat space."""
    subgradient_norm: Array
    """The norm of the shortest subgradient."""
    gradient_tolerance: Array
    distance_tolerance: Array


class _State(NamedTuple):
    point: Array
    terms: _Terms
    step_size: Array
    n_iter: Array
    refinement_count: Array


def _norm(x: Array) -> Array:
    return xp.sqrt(dot(x, x))[..., 0]


def _estimate_distance_error(M: Manifold, p: Array, distance: Array) -> Array:
    error = estimate_rounding_error(M, p, p[None], xp.ones(1, p.dtype))
    return 4 * (error + get_epsilon(p) * distance)


def _compute_terms(M: Manifold, p: Array, X: Array, weights: Array) -> _Terms:
    C = M.log_coordinates(p, X)
    distances = _norm(C)
    index = xp.where(weights > 0, distances, xp.inf).argmin()
    nearest, nearest_distance = C[index], distances[index]
    tolerance = _estimate_distance_error(M, p, nearest_distance)
    is_on_sample = nearest_distance <= tolerance
    is_duplicate = xp.where(is_on_sample, distances, _norm(C - nearest)) <= tolerance
    nearest_weight = xp.sum(weights, where=is_duplicate)
    curvatures = xp.where(is_duplicate | (weights == 0), 0, weights / distances)
    negative_gradient, curvature_bound = matmul(curvatures, C), curvatures.sum()
    cone_curvature = xp.where(is_on_sample, 0, nearest_weight / nearest_distance)
    subgradient_norm = _norm(negative_gradient + cone_curvature * nearest)
    return _Terms(
        matmul(weights, distances),
        nearest,
        nearest_weight,
        negative_gradient,
        curvature_bound,
        subgradient_norm - xp.where(is_on_sample, nearest_weight, 0),
        tolerance * (curvature_bound + cone_curvature),
        tolerance,
    )


def _compute_proximal_step(terms: _Terms, step_size: Array) -> Array:
    """Take Weiszfeld's step, `step_size` times as long, but treat the cone exactly.

    The search then reaches a sample that is the median, and does not slow down near one.
    """
    length = step_size / terms.curvature_bound
    offset = length * terms.negative_gradient - terms.nearest_coordinates
    shrinkage = xp.maximum(1 - length * terms.nearest_weight / _norm(offset), 0)
    return terms.nearest_coordinates + xp.where(terms.curvature_bound > 0, shrinkage * offset, 0)


def _compute_slope(terms: _Terms, step: Array, side: int) -> Array:
    """Return the derivative of the cost along a step that leaves (1) or reaches (-1) the point."""
    distance = _norm(terms.nearest_coordinates)
    cone_slope = xp.where(
        distance <= terms.distance_tolerance,
        side * _norm(step),
        -matmul(terms.nearest_coordinates, step) / distance,
    )
    return terms.nearest_weight * cone_slope - matmul(terms.negative_gradient, step)


def _minimize_locally(M: Manifold, X: Array, weights: Array, start: Array) -> SolverResult:
    eps = get_epsilon(X)

    def has_converged(terms: _Terms) -> Array:
        return terms.subgradient_norm <= eps**0.5 + 16 * terms.gradient_tolerance

    def take_step(state: _State) -> _State:
        point, old, step_size, n_iter, refinement_count = state
        step = _compute_proximal_step(old, step_size)
        trial = M.exp(point, M.from_coordinates(point, step))
        new = _compute_terms(M, trial, X, weights)
        # The slopes at both ends of the step give the curvature, and a decrease below rounding.
        first = _compute_slope(old, step, 1)
        last = _compute_slope(new, -M.log_coordinates(trial, point), -1)
        cost_tolerance = 8 * (eps * old.cost + old.distance_tolerance)
        accepted = (n_iter < 0) | should_accept_step(
            new.cost, old.cost, cost_tolerance, first + last < 0
        )
        secant = old.curvature_bound * matmul(step, step) / (last - first)
        secant = xp.clip(xp.where(last > first, secant, 4 * step_size), 1e-2, 1 / eps)
        point, terms, step_size = select_tree(
            accepted, (trial, new, xp.where(n_iter < 0, 1, secant)), (point, old, step_size / 4)
        )
        return _State(point, terms, step_size, n_iter + 1, refinement_count + has_converged(terms))

    def should_continue(state: _State) -> Array:
        _, terms, step_size, n_iter, refinement_count = state
        can_improve = terms.subgradient_norm > eps**0.8 + terms.gradient_tolerance / 4
        has_steps = (n_iter < _MAX_STEPS) & (refinement_count < _MAX_REFINEMENT_STEPS)
        return (n_iter < 0) | (can_improve & has_steps & (step_size > eps))

    # The first iteration takes a step of zero, so that `_compute_terms` is compiled once.
    zero, vector = xp.zeros((), X.dtype), xp.zeros(M.dim, X.dtype)
    terms = _Terms(zero, vector, zero, vector, zero, zero, zero, zero)
    state = _State(start, terms, zero + 1, xp.int32(-1), xp.int32(-1))
    state = backend.while_loop(should_continue, take_step, state)
    converged = has_converged(state.terms) & xp.isfinite(state.terms.cost)
    return SolverResult(state.point, state.terms.cost, converged, state.n_iter)


def _minimize_globally(M: Manifold, X: Array, weights: Array) -> SolverResult:
    """Descend from the first guess, and from samples too unless the minimum is unique."""
    minimize = functools.partial(_minimize_locally, M, X, weights)
    start = M.mean_start(X, weights)
    if M.convexity_radius == xp.inf:
        return minimize(start)
    remote_weight = xp.sum(weights, where=find_remote_samples(M, start, X, _UNIQUENESS_MARGIN))
    count = xp.where(remote_weight > _MAX_OUTLIER_WEIGHT, _MAX_RESTARTS, _MAX_RESTARTS_FOR_OUTLIERS)
    return minimize_with_restarts(
        minimize,
        start,
        lambda i, _: X[(i - 1) * (len(X) - 1) // (count - 1)],
        lambda best: is_concentrated(M, best.point, X, _UNIQUENESS_MARGIN * (weights > 0)),
        count,
    )


def find_median(M: Manifold, X: Array, weights: Array) -> SolverResult:
    """Minimise under weights that sum to 1, differentiably in `X` and `weights`."""
    point, cost, converged, n_iter = _minimize_globally(M, *stop_gradient((X, weights)))

    def solve_implicitly(point: Array, _: Array, X: Array, weights: Array) -> Any:
        """Restate the median as a root. One that lies on a sample moves with that sample."""
        point = stop_gradient(point)
        distances = stop_gradient(M.dist(point, X))
        is_on_sample = (distances <= _estimate_distance_error(M, point, 0)) & (weights > 0)

        def move_point(c: Array) -> Array:
            return M.exp(point, M.from_coordinates(point, c))

        def compute_gradient(c: Array) -> Array:
            C = M.log_coordinates(move_point(c), X)
            distances = safe_sqrt(dot(C, C)[:, 0])
            curvatures = weights / xp.where(distances > 0, distances, 1)
            return -matmul(xp.where(is_on_sample.any(), weights * is_on_sample, curvatures), C)

        median = move_point(attach_implicit_derivative(compute_gradient, xp.zeros(M.dim, X.dtype)))
        return median, xp.sum(weights * M.dist(median, X), where=~is_on_sample)

    attach_derivative = with_derivative_of(solve_implicitly, lambda point, cost, *_: (point, cost))
    point, cost = attach_derivative(point, cost, X, weights)
    return SolverResult(point, cost, converged, n_iter)
