import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax.morphometrics import resample_curve


def test_closed_square_has_its_corners_and_midpoints(each_backend):
    points = resample_curve([[0, 0], [2, 0], [2, 0], [2, 2], [0, 2]], 8, closed=True)
    expected = [[0, 0], [1, 0], [2, 0], [2, 1], [2, 2], [1, 2], [0, 2], [0, 1]]
    assert_allclose(points, expected, atol=1e-14)


@given(st.integers(0, 2**32), st.integers(2, 12), st.integers(2, 30), st.sampled_from([2, 3]))
def test_steps_of_arc_length_are_equal(seed, vertex_count, point_count, dimension):
    # On a staircase, arc length is the sum of the coordinates.
    rng = np.random.default_rng(seed)
    axes = np.eye(dimension)[rng.integers(dimension, size=vertex_count)]
    vertices = np.cumsum(rng.uniform(0.1, 2, (vertex_count, 1)) * axes, axis=0)
    points = resample_curve(vertices, point_count)
    assert_allclose(points[[0, -1]], vertices[[0, -1]])
    assert_allclose(points.sum(axis=1), np.linspace(*vertices[[0, -1]].sum(axis=1), point_count))


def test_accepts_stacks_ragged_lists_and_tracers():
    curves = np.random.default_rng(0).normal(size=(2, 3, 6, 2)).astype(np.float32)
    stacked = resample_curve(curves, 5)
    ragged = resample_curve([curves[0, 0, :4], curves[1, 2]], 5)
    assert stacked.dtype == np.float32
    assert_allclose(ragged[1], stacked[1, 2], atol=1e-6)
    assert_allclose(jax.jit(lambda x: resample_curve(x, 5))(curves), stacked, atol=1e-5)


@pytest.mark.parametrize(
    ("points", "count", "error", "message"),
    [
        ([np.eye(2), np.ones((3, 2))], 4, ValueError, r"points\[1\] coincide"),
        (np.ones((4, 2)), 4, ValueError, "points coincide"),
        ([np.eye(2), np.eye(3)], 4, ValueError, "number of coordinates"),
        ([[0, 1]], 4, ValueError, "at least 2"),
        (np.eye(2), 1, ValueError, "point_count"),
        (np.eye(2), 10**12, MemoryError, "Lower point_count"),
    ],
)
def test_rejects_bad_input(points, count, error, message):
    with pytest.raises(error, match=message):
        resample_curve(points, count)
