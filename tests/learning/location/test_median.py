import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.geometry.median import median_riemann

from geojax.geometry import Euclidean, SPDAffineInvariant, Sphere
from geojax.learning import geometric_median
from tests.learning import real_data

PLANE = Euclidean(2)


@given(st.integers(0, 2**32), st.sampled_from([1e-12, 1, 1e12]))
def test_on_a_line_it_is_the_ordinary_median(seed, unit):
    x = np.random.default_rng(seed).standard_cauchy(21).round(1) * unit
    assert_allclose(geometric_median(Euclidean(1), x).point, np.median(x), atol=1e-12 * unit)


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.sampled_from([1, 1e-2, 1e-4, 1e-7]), st.integers(1, 12))
def test_no_subgradient_is_left_even_on_thin_or_tied_data(seed, width, n):
    rng = np.random.default_rng(seed)
    X = (rng.standard_cauchy((n, 2)) * [1, width])[rng.integers(n, size=12)]
    offsets = X - geometric_median(PLANE, X).point
    distances = np.linalg.norm(offsets, axis=1)
    is_distinct = distances > 1e-12
    gradient_norm = np.linalg.norm(
        np.sum(offsets[is_distinct] / distances[is_distinct, None], axis=0)
    )
    assert gradient_norm <= np.sum(~is_distinct) + 1e-6


def test_a_triangle_gives_its_fermat_point_or_a_heavy_vertex():
    X = [[-1, 0], [1, 0], [0, 5]]
    median = geometric_median(PLANE, X)
    assert_allclose(median.point, [0, 3**-0.5], atol=1e-11)
    assert_allclose(median.mean_distance, (5 + 3**0.5) / 3)
    assert_allclose(geometric_median(PLANE, X, weights=[1, 1, 2]).point, [0, 5], atol=1e-14)
    assert_allclose(geometric_median(PLANE, X, weights=[1, 0, 0]).point, [-1, 0])


def test_matrices_agree_with_pyriemann():
    A = np.random.default_rng(0).normal(size=(40, 3, 4))
    peer = median_riemann(A @ A.mT, tol=1e-12, maxiter=500)
    assert_allclose(geometric_median(SPDAffineInvariant(3), A @ A.mT).point, peer, atol=1e-9)


def test_two_opposite_clusters_give_the_lowest_minimum():
    _, X = real_data.directions()
    candidates = np.random.default_rng(0).normal(size=(20_000, 3))
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    lowest = np.arccos(candidates @ X.T).mean(axis=1).min()
    assert lowest - 1e-3 < geometric_median(Sphere(3), X).mean_distance <= lowest


def test_derivatives_off_and_on_a_sample(x64):
    X, direction = np.array([[-1.0, 0], [1, 0], [0, 5]]), np.array([[1.0, 2], [0, 1], [3, -1]])

    def compute_outputs(t, weights):
        median = geometric_median(PLANE, X + t * direction, weights=weights)
        return median.point, median.mean_distance

    derivative = jax.jit(jax.jacrev(compute_outputs))
    for weights in np.array([[1.0, 1, 1], [1, 1, 3]]):
        steps = zip(
            derivative(0.0, weights),
            compute_outputs(1e-4, weights),
            compute_outputs(-1e-4, weights),
            strict=True,
        )
        for exact, after, before in steps:
            assert_allclose(exact, (after - before) / 2e-4, atol=1e-6)


def test_float32_under_vmap():
    X = np.random.default_rng(0).normal(size=(50, 12, 2))
    medians = jax.vmap(lambda X: geometric_median(PLANE, X))(X.astype("f"))
    assert medians.converged.all()
    assert medians.point.dtype == np.float32
    assert_allclose(medians.point, [geometric_median(PLANE, x).point for x in X], atol=1e-4)


def test_bad_weights():
    with pytest.raises(ValueError, match=r"weights\[1\] is -1"):
        geometric_median(PLANE, np.eye(3, 2), weights=[1, -1, 1])


@pytest.mark.parametrize(("unit", "dtype"), [(1e-20, "f"), (1e20, "f"), (1e170, "d")])
def test_extreme_units_change_nothing(unit, dtype):
    median = geometric_median(PLANE, (np.array([[-1, 0], [1, 0], [0, 5]]) * unit).astype(dtype))
    assert median.point.dtype == dtype
    assert_allclose(median.point / unit, [0, 3**-0.5], atol=1e-5)


@pytest.mark.parametrize("outlier", [1e9, 1e18, 1e30, 1e37])
@pytest.mark.parametrize("index", [0, 7])
def test_a_gross_outlier_gives_the_median_or_an_error(outlier, index):
    x = np.insert(np.random.default_rng(0).uniform(size=20), index, outlier).astype("f")
    if outlier**2 > np.finfo("f").max.item():
        with pytest.raises(RuntimeError, match="use float64"):
            geometric_median(Euclidean(1), x)
    else:
        assert_allclose(geometric_median(Euclidean(1), x).point, np.median(x), rtol=1e-5)
