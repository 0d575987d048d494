"""The minimiser of a weighted sum of squared distances, on any manifold."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import select_tree
from geojax._numerics.elementary import get_epsilon, with_derivative_of
from geojax._numerics.solvers import (
    SolverResult,
    attach_implicit_derivative,
    minimize_with_restarts,
    should_accept_step,
    solve_conjugate_gradient,
)

_MAX_STEPS = 500
_GLOBAL_RESTARTS = 64
_LOCAL_RESTARTS = 64


class MeanTerms(NamedTuple):
    """What the descent needs to know at one point. Vectors are in orthonormal coordinates."""

    cost: Array
    """The weighted sum of squared distances."""
    negative_gradient: Array
    """The weighted sum of logarithms, which is minus the gradient of half the cost."""
    gradient_tolerance: Array
    """The norm of that gradient that rounding alone can cause."""
    newton_step: Array | None = None
    """None if the space has no Hessian."""
    cost_tolerance: Array = 0.0
    """The error of a cost that was found by cancellation."""


def _norm(x: Array) -> Array:
    return xp.sqrt((x * x).sum())


def add_newton_step(
    terms: MeanTerms, hessian: Callable[[Array], Array], max_norm: float
) -> MeanTerms:
    """Solve for the Newton step, to a tolerance that matches the step's own truncation error."""
    norm = _norm(terms.negative_gradient)
    tolerance = xp.minimum(xp.maximum(norm / 4096, terms.gradient_tolerance / (4 * norm)), 1 / 32)
    step = solve_conjugate_gradient(hessian, terms.negative_gradient, tolerance, 40)
    return terms._replace(newton_step=step / xp.maximum(1, _norm(step) / max_norm))


def convert_vectors(terms: MeanTerms, to_coordinates: Callable[[Array], Array]) -> MeanTerms:
    """Express the gradient and the Newton step of `terms` in orthonormal coordinates."""
    vectors = to_coordinates(xp.stack([terms.negative_gradient, terms.newton_step]))
    return terms._replace(negative_gradient=vectors[0], newton_step=vectors[1])


def generate_jitter(n: int, seed: Any, dtype: Any) -> Array:
    """Return n numbers in [-1, 1] that follow no pattern of the data, without a random key."""
    return xp.sin((1.0 + xp.arange(n, dtype=dtype)) * xp.asarray(12.9898 + 7.233 * seed, dtype))


class _State(NamedTuple):
    point: Array
    terms: MeanTerms
    """Those at `point`; without a Hessian, `newton_step` holds the negative gradient."""
    step_size: Array
    step: Array
    trial: Array
    n_iter: Array
    newton_converged: Array
    running: Array


def _is_last_newton_step(terms: MeanTerms, previous_step: Array) -> Array:
    """Tell whether the Newton step leaves an error below the tolerance, and so needs no check.

    That error is the squared step times a factor, which the previous step estimates. A step far
    longer than the gradient means a nearly singular Hessian, as at a cut locus, and is checked.
    """
    gradient, step = _norm(terms.negative_gradient), _norm(terms.newton_step)
    tolerance = terms.gradient_tolerance
    factor = xp.clip(8 * gradient / (_norm(previous_step) ** 2 + tolerance**2), 2**-9, 1)
    well_conditioned = step <= 16 * xp.maximum(gradient, tolerance)
    return well_conditioned & (factor * xp.maximum(step, gradient) ** 2 <= tolerance)


def _minimize_locally(M: Any, A: Any, weights: Array, start: Array) -> SolverResult:
    """Descend to a local minimum, by Newton steps or else gradient steps of secant length."""
    root_eps = get_epsilon(weights) ** 0.5

    def take_step(state: _State) -> _State:
        point, old, step_size, step, trial, n_iter, _, _ = state
        new = MeanTerms(*M.mean_terms(trial, A, weights))
        has_hessian, next_size = new.newton_step is not None, xp.ones_like(step_size)
        new = new._replace(cost_tolerance=xp.asarray(new.cost_tolerance, weights.dtype))
        if not has_hessian:
            new = new._replace(newton_step=new.negative_gradient)
            reverse_step = M.log_coordinates(trial, point)
            curvature = matmul(old.negative_gradient, step) + matmul(
                new.negative_gradient, reverse_step
            )
            secant = xp.where(curvature > 0, matmul(step, step) / curvature, 2 * step_size)
            next_size = xp.where(n_iter < 0, 1, xp.clip(secant, 1e-3, 1e3))
        magnitude = xp.abs(old.cost)
        cost_tolerance = root_eps * magnitude + 8 * old.gradient_tolerance * xp.sqrt(magnitude)
        accepted = (n_iter < 0) | should_accept_step(
            new.cost,
            old.cost,
            cost_tolerance + old.cost_tolerance,
            _norm(new.negative_gradient) < _norm(old.negative_gradient),
        )
        point, terms, step_size = select_tree(
            accepted, (trial, new, next_size), (point, old, step_size / 4)
        )
        newton_converged = accepted & has_hessian & _is_last_newton_step(terms, step)
        step, tolerance = step_size * terms.newton_step, terms.gradient_tolerance
        moving = (_norm(terms.negative_gradient) > tolerance) & (
            accepted | (_norm(step) > tolerance)
        )
        trial = M.exp(point, M.from_coordinates(point, step))
        running = moving & ~newton_converged & (step_size > 1e-8)
        return _State(point, terms, step_size, step, trial, n_iter + 1, newton_converged, running)

    # The first iteration takes a step of zero, so that `mean_terms` is compiled once.
    zero, vector = xp.zeros((), weights.dtype), xp.zeros(M.dim, weights.dtype)
    terms, flags = MeanTerms(zero, vector, zero, vector, zero), (xp.array(False), xp.array(True))
    state = _State(start, terms, zero, vector, start, xp.int32(-1), *flags)
    state = backend.while_loop(lambda s: s.running & (s.n_iter < _MAX_STEPS), take_step, state)
    cost, gradient, tolerance, *_ = state.terms
    # A descent that no step can improve has met more rounding than `tolerance` estimates.
    stalled = ~state.running & (
        _norm(gradient) <= 64 * tolerance + root_eps * xp.sqrt(xp.abs(cost))
    )
    extrapolated = state.trial, cost - matmul(gradient, state.step)
    point, cost = select_tree(state.newton_converged, extrapolated, (state.point, cost))
    converged = (state.newton_converged | stalled) & xp.isfinite(cost)
    return SolverResult(point, cost, converged, state.n_iter + state.newton_converged)


def _generate_start(M: Any, X: Array, weights: Array, i: Array, best: SolverResult) -> Array:
    """Return the i-th restart: at first samples, then points ever closer to the best so far."""
    cumulative, i = xp.cumsum(xp.abs(weights)), i.astype(X.dtype)
    sample = X[xp.argmax(cumulative >= cumulative[-1] * (i * 0.618034 % 1))]
    progress = (i - _GLOBAL_RESTARTS) / _LOCAL_RESTARTS
    fraction = xp.where(progress > 0, (1 - 2 * (i % 2)) * 0.5 ** (4 * progress), 1)
    # The jitter leaves any subspace that holds all the data but not its mean.
    jitter = 0.3 * xp.sqrt(xp.abs(best.cost) / M.dim) * generate_jitter(M.dim, i, X.dtype)
    step = fraction * (M.log_coordinates(best.point, sample) + jitter)
    return M.exp(best.point, M.from_coordinates(best.point, step))


def _minimize_globally(M: Any, X: Array, weights: Array, start: Array | None) -> SolverResult:
    minimize = functools.partial(_minimize_locally, M, M.prepare_mean(X), weights)
    first_start = M.mean_start(X, weights) if start is None else start
    if start is not None or M.convexity_radius == xp.inf:
        return minimize(first_start)
    return minimize_with_restarts(
        minimize,
        first_start,
        functools.partial(_generate_start, M, X, weights),
        lambda best: M.is_lowest_mean(best.point, X, weights),
        _GLOBAL_RESTARTS + _LOCAL_RESTARTS,
    )


def find_mean(M: Any, X: Array, weights: Array, start: Array | None) -> SolverResult:
    """Minimise the weighted sum of squared distances, differentiably in `X` and `weights`."""
    point, cost, converged, n_iter = _minimize_globally(M, *stop_gradient((X, weights, start)))

    def solve_implicitly(point: Array, _: Array, X: Array, weights: Array) -> tuple[Array, Array]:
        point = stop_gradient(point)

        def move_point(c: Array) -> Array:
            return M.exp(point, M.from_coordinates(point, c))

        root = attach_implicit_derivative(
            lambda c: -matmul(weights, M.log_coordinates(move_point(c), X)),
            xp.zeros(M.dim, X.dtype),
        )
        return move_point(root), matmul(weights, M.squared_dist(move_point(root), X))

    attach_derivative = with_derivative_of(solve_implicitly, lambda point, cost, *_: (point, cost))
    point, cost = attach_derivative(point, cost, X, weights)
    return SolverResult(point, cost, converged, n_iter)
