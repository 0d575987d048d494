"""The local least-squares fit of a geodesic to centred, uncorrelated covariates T of variance 1.

A geodesic is one array of shape (1 + p, *M.shape): its base point, then p tangent slopes.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from geojax._core import backend
from geojax._core.backend import Array, is_tracing, matmul, stop_gradient, tensordot, xp
from geojax._numerics.elementary import get_epsilon, safe_sqrt, with_derivative_of
from geojax._numerics.lbfgs import minimize_squares
from geojax._numerics.solvers import SolverResult, attach_implicit_derivative
from geojax.geometry import Manifold
from geojax.geometry._internal import estimate_rounding_error
from geojax.learning._location.spread import compute_distortion
from geojax.learning._regression.jacobi import compute_residual_gradients

MAX_STEPS = 1000


class GeodesicProblem(NamedTuple):
    """The responses, and what every fit to them shares."""

    space: Manifold
    y: Array
    mean: Array
    variance: Array
    tangents: Array
    """The coordinates of the logarithms of `y` at `mean`."""
    rounding_error: Array
    difference_step: Array
    """The distance over which a central difference is most accurate."""

    @property
    def has_variation(self) -> Array:
        """Whether the responses differ by more than rounding."""
        return self.variance > (64 * self.rounding_error) ** 2


@backend.jit(compile_seconds=3)
def prepare_problem(M: Manifold, y: Array, mean: Array, variance: Array) -> GeodesicProblem:
    """Describe checked responses with the given Fréchet mean and variance."""
    tangents, spread = M.log_coordinates(mean, y), safe_sqrt(stop_gradient(variance))
    uniform = xp.full(len(y), 1 / len(y), y.dtype)
    error = estimate_rounding_error(M, stop_gradient(mean), stop_gradient(y), uniform)
    # The distortion grows as the square of the spread over the radius of curvature.
    radius = spread / xp.sqrt(xp.maximum(compute_distortion(M, y, tangents), get_epsilon(y)))
    radius = xp.minimum(xp.maximum(radius, 64 * error), error / get_epsilon(y))
    step = radius * xp.cbrt(error / radius / 16)
    return GeodesicProblem(M, y, mean, variance, tangents, error, step)


def build_constant_geodesic(point: Array, covariate_count: int) -> Array:
    """Return the geodesic that stays at `point`."""
    return xp.concatenate([point[None], xp.zeros((covariate_count, *point.shape), point.dtype)])


def transform_slopes(geodesic: Array, matrix: Array) -> Array:
    """Replace the slopes by their combinations in the rows of `matrix`."""
    return xp.concatenate([geodesic[:1], tensordot(matrix, geodesic[1:])])


def move_base_point(M: Manifold, geodesic: Array, target: Array) -> Array:
    """Return the geodesic at the point `target`, with the slopes transported there."""
    return xp.concatenate([target[None], M.transport(geodesic[0], target, geodesic[1:])])


def evaluate_geodesic(M: Manifold, geodesic: Array, T: Array) -> Array:
    """Return the fitted points at the rows of `T`."""
    return M.exp(geodesic[0], tensordot(T, geodesic[1:]))


def _take_step(M: Manifold, geodesic: Array, step: Array) -> Array:
    vectors = M.from_coordinates(geodesic[0], step.reshape(len(geodesic), M.dim))
    updated = xp.concatenate([geodesic[:1], geodesic[1:] + vectors[1:]])
    return move_base_point(M, updated, M.exp(geodesic[0], vectors[0]))


def _compute_cost(step: Array, M: Manifold, geodesic: Array, T: Array, y: Array, w: Array) -> Array:
    fitted = evaluate_geodesic(M, _take_step(M, geodesic, step), T)
    return matmul(w, M.squared_dist(fitted, y)) / 2


def _evaluate_cost(problem: GeodesicProblem, T: Array, weights: Array, geodesic: Array) -> Any:
    """Return half the weighted mean squared residual, and its gradient in a `_take_step` step."""
    M, y = problem.space, problem.y
    if is_tracing():
        zero = xp.zeros(len(geodesic) * M.dim, y.dtype)
        return jax.value_and_grad(_compute_cost)(zero, M, geodesic, T, y, weights)
    T, y, weights = (x[weights > 0] for x in (T, y, weights))
    squares, point_gradients, velocity_gradients = compute_residual_gradients(
        M, geodesic[0], tensordot(T, geodesic[1:]), y, problem.difference_step
    )
    gradient = np.vstack([weights @ point_gradients, (T.T * weights) @ velocity_gradients])
    return weights @ squares / 2, gradient.ravel()


@backend.jit(compile_seconds=8)
def minimize_locally(
    problem: GeodesicProblem, T: Array, weights: Array, start: Array, max_steps: Array
) -> SolverResult:
    """Descend from `start`. The cost is the weighted mean squared residual; not differentiable."""
    M, spread, error = problem.space, safe_sqrt(problem.variance), problem.rounding_error
    if not is_tracing():  # the rounding of the central differences
        error = error * (1 + 3 * xp.nan_to_num(spread / problem.difference_step) / len(T) ** 0.5)
    result = minimize_squares(
        functools.partial(_evaluate_cost, problem, T, weights),
        functools.partial(_take_step, M),
        start,
        len(start) * M.dim,
        scale=spread,
        rounding_error=error,
        max_steps=max_steps,
    )
    return result._replace(cost=2 * result.cost)


def attach_fit_derivative(M: Manifold, fit: SolverResult, T: Array, y: Array) -> SolverResult:
    """Give a local minimum its derivatives in `T` and `y`."""

    def solve_implicitly(geodesic: Array, _: Array, T: Array, y: Array) -> tuple[Array, Array]:
        data = M, stop_gradient(geodesic), T, y, xp.full(len(y), 1 / len(y), y.dtype)
        root = attach_implicit_derivative(
            lambda step: jax.grad(_compute_cost)(step, *data),
            xp.zeros(len(geodesic) * M.dim, y.dtype),
        )
        return _take_step(M, data[1], root), 2 * _compute_cost(root, *data)

    attach = with_derivative_of(solve_implicitly, lambda geodesic, cost, *_: (geodesic, cost))
    geodesic, cost = attach(fit.point, fit.cost, T, y)
    return fit._replace(point=geodesic, cost=cost)


@backend.jit(compile_seconds=3)
def compute_residual_scores(problem: GeodesicProblem, geodesic: Array, T: Array) -> Array:
    """Return (n, dim) residuals pulled back to the base point; T' times them is the score."""
    M, point, velocities = problem.space, geodesic[0], tensordot(T, geodesic[1:])
    if not is_tracing():
        step = problem.difference_step
        return -compute_residual_gradients(M, point, velocities, problem.y, step).velocity_gradients

    def sum_squares(offsets: Array) -> Array:
        fitted = M.exp(point, velocities + M.from_coordinates(point, offsets))
        return M.squared_dist(fitted, problem.y).sum()

    return jax.grad(sum_squares)(xp.zeros_like(problem.tangents)) / -2
