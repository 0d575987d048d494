"""Distances as the dependence methods read them."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax import geometry as g
from geojax.learning._common.distances import build_distances, read_block

ROWS = np.arange(60)
COMPACT_SPACES = [
    g.Sphere(3),
    g.Torus(2),
    g.KendallShape((4, 2)),
    g.Grassmann((3, 1)),
    g.Grassmann((5, 2)),
    g.SpecialOrthogonal(3),
    g.Product(g.Sphere(3), g.Torus(1), g.Euclidean(1), weights=(1, 2, 0.1)),
    g.Power(g.Grassmann((3, 1)), 2),
]


def compute_test_distances(space, X, stored=True):
    distances = build_distances(space, np.asarray(X), for_test=True, stored=stored)
    return read_block(distances, ROWS, ROWS) * distances.unit


@pytest.mark.parametrize("space", COMPACT_SPACES, ids=str)
def test_the_test_distance_is_euclidean_and_locally_geodesic(space):
    X = np.asarray(space.project(np.random.default_rng(0).normal(size=(60, *space.shape))))
    D = compute_test_distances(space, X)
    assert_allclose(compute_test_distances(space, X, stored=False), D, atol=1e-12)
    centering = np.eye(60) - 1 / 60
    assert np.linalg.eigvalsh(centering @ D**2 @ centering)[-1] < 1e-10
    assert np.linalg.eigvalsh(centering @ D @ centering)[-2] < -1e-3
    near = space.geodesic(X[0], X, 0.01)
    assert_allclose(compute_test_distances(space, near), space.pairwise_dist(near), rtol=1e-3)


@pytest.mark.parametrize("stored", [True, False])
def test_the_unit_is_removed_exactly(stored):
    X = np.random.default_rng(0).normal(size=(60, 2))
    plain, scaled = (
        read_block(build_distances(g.Euclidean(2), X * c, stored=stored), ROWS, ROWS)
        for c in (1, 2.0**-600)
    )
    assert (plain == scaled).all()


@pytest.mark.parametrize("stored", [True, False])
def test_nan_from_a_user_space_is_refused(stored):
    @dataclasses.dataclass(frozen=True)
    class Faulty(g.MetricSpace):
        shape = (1,)

        def dist(self, p, q):
            return jnp.sqrt(p - q)[..., 0]

    with pytest.raises(ValueError, match="Correct its dist method"):
        build_distances(Faulty(), np.array([[1.0], [0], [2]]), stored=stored)
