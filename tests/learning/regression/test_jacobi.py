import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax import geometry
from geojax._core import backend
from geojax.learning._regression.jacobi import compute_residual_gradients


@pytest.mark.parametrize(
    ("M", "speed"),
    [
        (geometry.Sphere(4), 0.5),
        (geometry.Sphere(4), 9),
        (geometry.Hyperbolic(3), 1),
        (geometry.KendallShape((5, 2)), 4),
        (geometry.KendallShape((6, 3)), 0.2),
        (geometry.SPDAffineInvariant(3), 1),
        (geometry.SPDBuresWasserstein(2), 0.2),
        (geometry.SpecialOrthogonal(4), 5),
        (geometry.Grassmann((4, 2)), 2),
    ],
    ids=str,
)
def test_gradients_match_differences_of_the_cost(M, speed):
    rng, p = np.random.default_rng(0), M.random_point(0)
    v, noise, shift, change = rng.normal(0, M.dim**-0.5, (4, 6, M.dim))
    velocities = M.from_coordinates(p, speed * v)
    q = M.exp(p, velocities)
    y = M.exp(q, M.from_coordinates(q, 0.1 * noise))

    def compute_costs(h):
        moved = M.exp(p, M.from_coordinates(p, h * shift))
        changed = M.transport(p, moved, M.from_coordinates(p, speed * v + h * change))
        return M.squared_dist(M.exp(moved, changed), y) / 2

    with backend.force_backend("numpy"):
        result = backend.jit(compute_residual_gradients)(M, p, velocities, y, 1e-5)
    slopes = np.sum(result.point_gradients * shift + result.velocity_gradients * change, axis=1)
    assert_allclose(result.squares, 2 * compute_costs(0))
    assert_allclose(slopes, (compute_costs(1e-5) - compute_costs(-1e-5)) / 2e-5, atol=1e-8)
