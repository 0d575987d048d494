import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax import geometry
from geojax._core import backend
from geojax.learning._location.mean import compute_weighted_mean
from geojax.learning._location.spread import find_remote_samples
from geojax.learning._location.weighted_means import compute_weighted_means

CIRCLE_AND_LINE = geometry.Product(geometry.Torus(1), geometry.Euclidean(1))


@backend.jit
def solve_together_and_separately(M, X, weights):
    separate = backend.vmap(lambda row: compute_weighted_mean(M, X, row))(weights)
    return compute_weighted_means(M, X, weights), separate


@pytest.mark.parametrize(
    ("M", "spread", "dtype"),
    [
        (geometry.Euclidean(3), 1, "d"),
        (geometry.Sphere(3), 0.2, "f"),
        (geometry.Sphere(3), 1e-7, "d"),
        (geometry.Sphere(3), 0.9, "d"),
        (geometry.Torus(2), 3, "d"),
        (geometry.Hyperbolic(2), 1.5, "d"),
        (geometry.KendallShape((5, 2)), 0.2, "d"),
        (geometry.KendallShape((5, 3)), 0.05, "d"),
        (geometry.SPDAffineInvariant(3), 2, "d"),
        (geometry.SPDBuresWasserstein(2), 0.2, "d"),
        (geometry.SpecialOrthogonal(3), 0.4, "d"),
        (CIRCLE_AND_LINE, 2, "d"),
    ],
    ids=str,
)
def test_broadcast_means_equal_separate_ones(M, spread, dtype):
    rng, point = np.random.default_rng(0), M.random_point(0)
    X = M.exp(point, M.from_coordinates(point, rng.normal(0, spread / M.dim**0.5, (15, M.dim))))
    weights = np.vstack([rng.dirichlet(np.ones(15) / 2, 5), np.eye(1, 15, 3)])
    together, separate = solve_together_and_separately(M, X.astype(dtype), weights.astype(dtype))
    tolerance = 1e-5 if dtype == "f" else 1e-10 * spread + 1e-14
    assert together.converged.all()
    assert together.points.dtype == together.variances.dtype == dtype
    assert_allclose(together.points, separate.point, atol=tolerance, rtol=tolerance)
    assert_allclose(together.variances, separate.variance, atol=tolerance * spread)


def test_remote_samples_lie_beyond_a_third_of_the_way_to_the_cut_locus():
    X = np.array([[1.0, 0], [1.1, 0], [0.5, 100], [-3, 1]])
    remote = find_remote_samples(CIRCLE_AND_LINE, np.zeros(2), X)
    assert remote.tolist() == [False, True, False, True]
