"""Iterative solvers, and the parts that minimisers share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, xp
from geojax._core.batching import select_tree
from geojax._numerics.elementary import floor_power_of_two, get_epsilon


class SolverResult(NamedTuple):
    """A minimiser, the cost there, whether the solver converged, and its number of steps."""

    point: Array
    cost: Array
    converged: Array
    n_iter: Array


def solve_conjugate_gradient(
    apply: Callable[[Array], Array], b: Array, tolerance: Any, max_steps: int, axis: Any = None
) -> Array:
    """Solve ``apply(x) = b`` to a relative tolerance, for a symmetric operator.

    With an `axis`, the vectors lie along it, and the other axes index independent systems. A system
    stops on meeting negative curvature, so its solution always has a positive product with `b`.
    """

    def inner(u: Array, v: Array) -> Array:
        return matmul(u.ravel(), v.ravel()) if axis is None else (u * v).sum(axis, keepdims=True)

    scale = floor_power_of_two(xp.abs(b).max(axis, keepdims=axis is not None))
    b = b / scale
    threshold = tolerance**2 * inner(b, b)

    def take_step(state: Any) -> Any:
        x, residual, direction, squared_norm, k = state
        image, is_active = apply(direction), squared_norm > threshold
        curvature = inner(direction, image)
        step_size = squared_norm / xp.maximum(xp.abs(curvature), get_epsilon(b) * squared_norm)
        step_size = xp.where(is_active, step_size, 0)
        residual = residual - step_size * image
        new_norm = xp.where(is_active & (curvature > 0), inner(residual, residual), 0)
        momentum = xp.where(is_active, new_norm / squared_norm, 0)
        return x + step_size * direction, residual, residual + momentum * direction, new_norm, k + 1

    def should_continue(state: Any) -> Array:
        return (state[3] > threshold).any() & (state[4] < max_steps)

    start = xp.zeros_like(b), b, b, inner(b, b), 0
    return scale * backend.while_loop(should_continue, take_step, start)[0]


def attach_implicit_derivative(gradient: Callable[[Array], Array], root: Array) -> Array:
    """Return a known minimiser, with the derivatives that keep its `gradient` at zero.

    It needs JAX, so it belongs in the `smooth` function of `with_derivative_of`.
    """

    def solve(apply: Any, b: Array) -> Array:
        return solve_conjugate_gradient(apply, b, get_epsilon(b), 2 * b.size + 20)

    return jax.lax.custom_root(
        gradient,
        stop_gradient(root),
        lambda _, x: x,
        lambda apply, b: jax.lax.custom_linear_solve(apply, b, solve, solve),
    )


def should_accept_step(
    cost: Array, previous_cost: Array, cost_tolerance: Array, gradient_improves: Array
) -> Array:
    """Accept a lower cost; where the change is within rounding, `gradient_improves` decides."""
    is_lower = cost < previous_cost - cost_tolerance
    return is_lower | ((cost <= previous_cost + cost_tolerance) & gradient_improves)


def minimize_with_restarts(
    minimize: Callable[[Array], SolverResult],
    first_start: Array,
    generate_start: Callable[[Array, SolverResult], Array],
    is_global_minimum: Callable[[SolverResult], Array],
    max_restarts: int,
) -> SolverResult:
    """Minimise from `first_start`, then from ``generate_start(i, best)`` for i = 1, 2, ...

    It stops once the best result has converged and passes `is_global_minimum`.
    """

    def run_attempt(state: Any) -> Any:
        i, best, _ = state
        result = minimize(
            backend.cond(i == 0, lambda: first_start, lambda: generate_start(i, best))
        )
        # A clearly lower cost wins even without convergence: the other is then not the minimum.
        margin = 64 * get_epsilon(best.cost) * xp.abs(best.cost)
        threshold = best.cost + xp.where(result.converged & ~best.converged, margin, -margin)
        best = select_tree((i == 0) | (result.cost < threshold), result, best)
        return i + 1, best, best.converged & is_global_minimum(best)

    false, zero = xp.array(False), xp.int32(0)
    initial = zero, SolverResult(first_start, xp.zeros((), first_start.dtype), false, zero), false
    return backend.while_loop(
        lambda state: ~state[2] & (state[0] <= max_restarts), run_attempt, initial, max_restarts
    )[1]
