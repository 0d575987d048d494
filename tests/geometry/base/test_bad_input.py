"""Inputs that once gave a plausible wrong number."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax import geometry
from geojax.geometry import Euclidean, MetricSpace, Power


class MutableScale(MetricSpace):
    shape = (1,)

    def __init__(self, scale):
        self.scale = scale

    def dist(self, p, q):
        return jnp.abs(self.scale * (p - q)).sum(-1)


@dataclasses.dataclass(frozen=True)
class FrozenScale(MetricSpace):
    scale: object
    shape = (1,)

    def dist(self, p, q):
        return jnp.abs(self.scale * (p - q)).sum(-1) ** 0.5


@pytest.mark.parametrize("in_place", [False, True])
def test_a_mutated_space_is_refused(in_place):
    space = MutableScale(np.array([2.0]))
    assert space.dist([0], [1]) == 2
    if in_place:
        space.scale[0] = 3
    else:
        space.scale = 3
    for call in (space.dist, space.pairwise_dist, Power(space, 1).dist):
        with pytest.raises(ValueError, match=r"attribute scale .* has changed.*frozen"):
            call([[0]], [[1]])


def test_a_space_with_an_array_field_is_refused():
    for call in (FrozenScale(np.ones(1)).dist, FrozenScale(np.ones(1)).pairwise_dist):
        with pytest.raises(TypeError, match=r"cannot be hashed.*arrays as tuples"):
            call([[0]], [[1]])


def test_a_distance_that_is_nan_is_refused():
    with pytest.raises(ValueError, match="between samples 0 and 1 is nan"):
        FrozenScale(float("nan")).pairwise_dist([[0], [1]])


@pytest.mark.parametrize(
    "space",
    [
        geometry.Sphere(3),
        geometry.Grassmann((3, 2)),
        geometry.SpecialOrthogonal(3),
        geometry.SPDLogEuclidean(2),
        geometry.Correlation(2),
        Power(geometry.Sphere(3), 2),
    ],
    ids=repr,
)
def test_zero_has_no_projection(space):
    X = np.array(space.random_point(0, 3))
    X[1] = 0
    with pytest.raises(ValueError, match=r"x\[1\] is zero"):
        space.project(X)


@pytest.mark.parametrize(
    ("unit", "dtype"),
    [(1e160, "float64"), (1e-170, "float64"), (1e25, "float32"), (1e-25, "float32")],
)
@pytest.mark.parametrize("d", [2, 20])
def test_euclidean_distances_survive_extreme_units(unit, dtype, d, each_backend):
    X = np.random.default_rng(0).normal(size=(5, d))
    M, expected = Euclidean(d), unit * np.linalg.norm(X[:, None] - X, axis=-1)
    X = (unit * X).astype(dtype)
    for actual in (M.pairwise_dist(X), M.dist(X[:, None], X), M.norm(X, X[:, None] - X)):
        assert_allclose(actual, expected, rtol=100 * np.finfo(dtype).eps)
