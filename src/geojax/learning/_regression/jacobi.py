"""Derivatives of ``dist(exp(p, v), y)**2 / 2`` without automatic differentiation, for NumPy.

Let q = exp(p, v), and let K be the Jacobi field along that geodesic with K(1) = 0 and
K'(1) = -log(q, y). The Wronskian of two Jacobi fields is constant, so the gradient is -K(0) in v,
and K'(0) in p when v is carried along by parallel transport. K is the variation of the reversed
geodesic, so one central difference per sample gives both, whatever the dimension.
"""

from typing import NamedTuple

import numpy as np

from geojax._core.backend import Array
from geojax._numerics.elementary import get_epsilon
from geojax.geometry import Manifold

_MAX_HALVINGS = 12


class ResidualGradients(NamedTuple):
    """For each sample, the squared residual and two gradients in coordinates at p."""

    squares: Array
    point_gradients: Array
    velocity_gradients: Array


def compute_residual_gradients(
    M: Manifold, p: Array, velocities: Array, y: Array, step_length: Array
) -> ResidualGradients:
    """Differentiate at n `velocities`, with differences over the distance `step_length`."""
    fraction = _find_minimizing_fraction(M, p, velocities)
    q = M.exp(p, velocities)
    residuals = M.log(q, y)
    lengths = M.norm(q, residuals)
    before_q = p if fraction == 1 else M.exp(p, (1 - fraction) * velocities)
    offsets = (residuals.T * np.where(lengths > 0, step_length / lengths, 0)).T
    reversed_velocities = M.log(q, before_q) / fraction + np.stack([offsets, -offsets])
    ends = M.exp(q, reversed_velocities)
    before_ends = q if fraction == 1 else M.exp(q, (1 - fraction) * reversed_velocities)
    end_velocities = M.transport(ends, p, M.log(ends, before_ends) / fraction)
    displacements, scale = M.log_coordinates(p, ends), lengths[:, None] / (2 * step_length)
    return ResidualGradients(
        lengths**2,
        scale * M.to_coordinates(p, end_velocities[0] - end_velocities[1]),
        scale * (displacements[1] - displacements[0]),
    )


def _find_minimizing_fraction(M: Manifold, p: Array, velocities: Array) -> float:
    """Return a power of 1/2 such that `log` inverts `exp` on twice that part of each geodesic."""
    fraction = 1.0
    for _ in range(0 if M.convexity_radius == np.inf else _MAX_HALVINGS):
        expected = M.to_coordinates(p, 2 * fraction * velocities)
        errors = M.log_coordinates(p, M.exp(p, 2 * fraction * velocities)) - expected
        eps = get_epsilon(p)
        if np.abs(errors).max() <= eps**0.5 * np.abs(expected).max() + eps**0.25:
            break
        fraction /= 2
    return fraction
