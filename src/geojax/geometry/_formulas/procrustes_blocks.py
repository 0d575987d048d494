"""Distances between all pairs of k x 3 matrices up to rotation, with no decomposition per pair.

Rotating B towards A lowers the squared distance by twice a gain, which is the largest root of a
quartic (the characteristic polynomial of Horn's quaternion matrix). Written about no rotation at
all, that quartic keeps the digits of the small gains that like matrices have.
"""

from geojax._core.backend import Array, matmul, xp
from geojax._numerics.elementary import flatten_matrices, get_epsilon, safe_sqrt
from geojax._numerics.linalg.polar import CYCLIC_PERMUTATIONS, compute_cofactors
from geojax.geometry._base.blocks import (
    compute_gram_distances,
    get_cancellation_threshold,
    refine_distances,
)
from geojax.geometry._formulas.quotient import compute_squared_procrustes_distance

_LAGUERRE_STEPS = 7


def compute_squared_procrustes_distances(
    A: Array, B: Array, originals: tuple[Array, Array]
) -> Array:
    """Return the squared distances up to rotation for all pairs. It is not differentiable.

    `A` and `B` are the `originals`, rotated so as to be roughly alike.
    """
    direct, size = compute_gram_distances(flatten_matrices(A), flatten_matrices(B))
    M = [[matmul(A[..., i], B[..., j].T) for j in range(3)] for i in range(3)]
    gain, error = _solve_trace_gain(M, direct / 2)
    D = direct - 2 * gain
    is_accurate = get_cancellation_threshold(D) * (size + error) < D
    return refine_distances(
        D,
        ~is_accurate,
        lambda a, B: compute_squared_procrustes_distance(a, B, proper=True),
        *originals,
    )


def _solve_trace_gain(M: list[list[Array]], bound: Array) -> tuple[Array, Array]:
    """Return max tr(M R) - tr M, at most `bound`, and its error in machine epsilons."""
    scale = sum(xp.abs(x) for row in M for x in row)
    M = [[x / scale for x in row] for row in M]
    trace = M[0][0] + M[1][1] + M[2][2]
    z = [M[k][j] - M[j][k] for _, j, k in CYCLIC_PERMUTATIONS]
    K = [[2 * trace * (i == j) - M[i][j] - M[j][i] for j in range(3)] for i in range(3)]
    C = compute_cofactors(K)

    def evaluate_quadratic_form(S: list[list[Array]]) -> Array:
        return sum(z[i] * S[i][j] * z[j] for i in range(3) for j in range(3))

    # The quartic is g det(K + g) - z' adj(K + g) z.
    skew_norm = sum(x * x for x in z)
    c3, c2 = 4 * trace, C[0][0] + C[1][1] + C[2][2] - skew_norm
    c1, c0 = (
        sum(K[0][i] * C[0][i] for i in range(3)) - c3 * skew_norm + evaluate_quadratic_form(K),
        -evaluate_quadratic_form(C),
    )
    gain = xp.minimum(bound / scale, 1 - trace)
    for _ in range(_LAGUERRE_STEPS):
        value = (((gain + c3) * gain + c2) * gain + c1) * gain + c0
        slope = ((4 * gain + 3 * c3) * gain + 2 * c2) * gain + c1
        curvature = (12 * gain + 6 * c3) * gain + 2 * c2
        step = 4 * value / (slope + safe_sqrt(9 * slope**2 - 12 * value * curvature))
        gain = gain - step
    error = (xp.abs(gain) + skew_norm) / xp.abs(slope) + xp.abs(step) / get_epsilon(step)
    return scale * gain, scale * error
