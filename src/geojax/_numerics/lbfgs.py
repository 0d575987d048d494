"""Limited-memory BFGS for least squares, in the orthonormal coordinates of a moving frame."""

from collections.abc import Callable
from typing import Any, NamedTuple

from geojax._core import backend
from geojax._core.backend import Array, matmul, xp
from geojax._core.batching import select_tree
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.solvers import SolverResult, should_accept_step

_HISTORY_LENGTH = 10
_MAX_REFINEMENT_STEPS = 20


class _State(NamedTuple):
    point: Array
    cost: Array
    gradient: Array
    history: Array
    """Steps and changes of gradient, the newest first, shape (_HISTORY_LENGTH, 2, size)."""
    step: Array
    n_iter: Array
    refinement_count: Array


def _compute_direction(gradient: Array, history: Array) -> Array:
    """Apply the L-BFGS inverse Hessian, starting from the identity, to minus the gradient."""

    def project(i: Array, state: Any) -> Any:
        q, alphas = state
        alpha = matmul(history[i, 0], q)
        return q - alpha * history[i, 1], backend.set_at(alphas, i, alpha)

    def expand(i: Array, q: Array) -> Array:
        step, change = history[-1 - i]
        return q + (alphas[-1 - i] - matmul(change, q)) * step

    start = -gradient, xp.zeros(len(history), gradient.dtype)
    q, alphas = backend.fori_loop(0, len(history), project, start)
    return backend.fori_loop(0, len(history), expand, q)


def minimize_squares(
    evaluate: Callable[[Array], tuple[Array, Array]],
    move: Callable[[Array, Array], Array],
    start: Array,
    size: int,
    *,
    scale: Array,
    rounding_error: Array,
    max_steps: Array,
) -> SolverResult:
    """Minimise half a mean of squared distances whose Hessian is not far from the identity.

    `evaluate` returns the cost and its gradient, a vector of `size` coordinates, and `move` takes
    a step in those coordinates. `scale` is a typical distance, and `rounding_error` its error.
    """
    eps, norm = get_epsilon(start), xp.linalg.norm
    acceptable_norm = eps**0.5 * scale + 64 * rounding_error
    target_norm = eps**0.75 * scale + rounding_error

    def take_step(old: _State) -> _State:
        point = move(old.point, old.step)
        cost, gradient = evaluate(point)
        cost_tolerance = 64 * (eps * cost + rounding_error * xp.sqrt(cost))
        # Where the decrease is lost in rounding, the slopes at the two ends estimate it.
        is_descent = matmul(gradient + old.gradient, old.step) < 0
        accepted = should_accept_step(cost, old.cost, cost_tolerance, is_descent)
        accepted = (old.n_iter < 0) | (accepted & xp.isfinite(cost + norm(gradient)))
        change = gradient - old.gradient
        curvature = matmul(old.step, change)
        pair = xp.stack([old.step, change]) / xp.sqrt(curvature)
        extended = xp.concatenate([pair[None], old.history[:-1]])
        history = select_tree(curvature > 0, extended, old.history)
        step = _compute_direction(gradient, history)
        moved = old._replace(point=point, cost=cost, gradient=gradient, history=history, step=step)
        new = select_tree(accepted, moved, old._replace(step=old.step / 4))
        count = new.refinement_count + (norm(new.gradient) <= acceptable_norm)
        return new._replace(n_iter=new.n_iter + 1, refinement_count=count)

    def should_continue(state: _State) -> Array:
        can_improve = (norm(state.gradient) > target_norm) & (norm(state.step) > eps * target_norm)
        has_steps = (state.n_iter < max_steps) & (state.refinement_count < _MAX_REFINEMENT_STEPS)
        return (state.n_iter < 0) | (can_improve & has_steps)

    # The first iteration takes a step of zero, so that `evaluate` is compiled once.
    zero, history = xp.zeros(size, start.dtype), xp.zeros((_HISTORY_LENGTH, 2, size), start.dtype)
    state = _State(start, zero[0], zero, history, zero, xp.int32(-1), xp.int32(0))
    state = backend.while_loop(should_continue, take_step, state)
    converged = norm(state.gradient) <= acceptable_norm
    return SolverResult(state.point, state.cost, converged, state.n_iter)
