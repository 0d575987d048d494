"""Matrices up to a rotation on the right: what 3-D shapes and Bures-Wasserstein geometry share.

A velocity W at X is horizontal, and so a tangent of the quotient, when X'W is symmetric.
"""

from geojax._core import backend
from geojax._core.backend import Array, matmul, stop_gradient, tensordot, xp
from geojax._numerics.elementary import get_epsilon
from geojax._numerics.linalg.factorizations import eigh
from geojax._numerics.linalg.polar import as_polar_factor, polar, solve_skew

_MAX_STEPS = 96


def project_horizontal(X: Array, W: Array) -> Array:
    """Remove from W what only rotates X."""
    cross_product = matmul(X.mT, W)
    return W - matmul(X, solve_skew(matmul(X.mT, X), cross_product - cross_product.mT))


def solve_procrustes(X: Array, Y: Array, *, proper: bool) -> Array:
    """Return the orthogonal R (with `proper`, the rotation) that brings Y R closest to X.

    Where Y equals X, it is the identity to the last bit.
    """
    M = matmul(Y.mT, X)
    same = xp.all(X == Y, axis=(-2, -1), keepdims=True)
    R = polar(stop_gradient(M), proper)
    return as_polar_factor(xp.where(same, xp.eye(M.shape[-1], dtype=M.dtype), R), M)


def compute_procrustes_step(X: Array, Y: Array, *, proper: bool) -> Array:
    """Return the shortest step from X to any Y R."""
    return matmul(Y, solve_procrustes(X, Y, proper=proper)) - X


def compute_squared_procrustes_distance(X: Array, Y: Array, *, proper: bool) -> Array:
    """Return the squared length of that step."""
    return xp.sum(compute_procrustes_step(X, Y, proper=proper) ** 2, axis=(-2, -1))


def transport_along(X: Array, step: Array, W: Array) -> Array:
    """Carry a horizontal W by parallel transport along the line X(t) = X + t step, to t = 1.

    W stays horizontal and changes only vertically: dW/dt = X A, where the skew A solves
    X'X A + A X'X = W' step - step' W. This has no closed form, and is integrated by an
    eighth-order Runge-Kutta rule. X'X can be nearly singular only towards the ends of an aligned
    line, so the steps are even in log((t + a) / (1 + b - t)), where a and b are the ends' scales.
    """
    from scipy.integrate import DOP853

    X, step, W = xp.broadcast_arrays(X, step, W)
    a, b = (_estimate_time_scale(*stop_gradient((end, step))) for end in (X, X + step))
    first, last = xp.log(a / (1 + b)), xp.log((1 + a) / b)
    stride = 0.75 if X.dtype == xp.float32 else 0.2
    n_steps = xp.minimum(xp.ceil(xp.max(last - first, initial=stride) / stride), _MAX_STEPS)
    h = (last - first) / n_steps
    tableau, weights, nodes = (xp.asarray(x, X.dtype) for x in (DOP853.A, DOP853.B, DOP853.C))

    def integrate_step(i: Array, W: Array) -> Array:
        def evaluate_stage(j: Array, changes: Array) -> Array:
            fraction = 1 / (1 + xp.exp(-first - (i + nodes[j]) * h))
            position = X + ((1 + a + b) * fraction - a) * step
            cross_product = matmul(step.mT, W + tensordot(tableau[j], changes))
            rate = matmul(
                position,
                solve_skew(matmul(position.mT, position), cross_product.mT - cross_product),
            )
            return backend.set_at(changes, j, h * (1 + a + b) * fraction * (1 - fraction) * rate)

        zeros = xp.zeros((len(nodes), *W.shape), W.dtype)
        return W + tensordot(weights, backend.fori_loop(0, len(nodes), evaluate_stage, zeros))

    @backend.checkpoint
    def integrate_step_if_needed(W: Array, i: Array) -> tuple[Array, None]:
        return backend.cond(i < n_steps, integrate_step, lambda _, W: W, i, W), None

    return backend.scan(integrate_step_if_needed, W, xp.arange(_MAX_STEPS, dtype=X.dtype))[0]


def _estimate_time_scale(X: Array, step: Array) -> Array:
    """Return the time that the line takes to change the two least singular values of X much."""
    smallest_sum = xp.abs(xp.sort(eigh(matmul(X.mT, X))[0])[..., :2].sum(-1))
    ratio = xp.sqrt(smallest_sum / (xp.sum(step**2, axis=(-2, -1)) + xp.finfo(X.dtype).tiny))
    return xp.clip(ratio, get_epsilon(X) ** 0.5, 16)[..., None, None]
