import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

from geojax.morphometrics import fit_thin_plate_spline
from tests.morphometrics.data import load_json

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


@pytest.mark.parametrize(("dimension", "sign"), [(2, 1), (3, -1)])
def test_matches_geomorph(dimension, sign, each_backend):
    expected = load_json(f"spline{dimension}d")
    spline = fit_thin_plate_spline(expected["source"], expected["target"])
    assert_allclose(spline.transform(expected["grid"]), expected["warped"], rtol=0, atol=1e-11)
    assert_allclose(sign * spline.bending_matrix, expected["bending_matrix"], rtol=0, atol=1e-11)
    assert_allclose(sign * spline.bending_energy, expected["quadratic_form"], rtol=1e-11)


@given(st.integers(0, 2**32), st.integers(5, 30), st.sampled_from([2, 3]))
def test_matches_scipy_and_reproduces_affine_maps(seed, count, dimension):
    rng = np.random.default_rng(seed)
    source, target, points = rng.normal(size=(3, count, dimension))
    kernel = "thin_plate_spline" if dimension == 2 else "linear"
    expected = RBFInterpolator(source, target, kernel=kernel, degree=1)(points)
    spline = fit_thin_plate_spline(source, target)
    assert_allclose(spline.transform(points), expected, atol=1e-8)
    assert_allclose(spline.transform(source), target, atol=1e-9)
    matrix = rng.normal(size=(dimension, dimension))
    affine = fit_thin_plate_spline(source, source @ matrix + 3)
    assert_allclose(affine.transform(points), points @ matrix + 3, atol=1e-9)
    assert 0 <= affine.bending_energy < 1e-9


@pytest.mark.parametrize("scale", [1e-160, 1e160])
def test_does_not_depend_on_the_unit(scale):
    source, target, points = np.random.default_rng(0).normal(size=(3, 7, 3))
    expected = fit_thin_plate_spline(source, target)
    spline = fit_thin_plate_spline(scale * source, scale * target)
    assert_allclose(spline.transform(scale * points) / scale, expected.transform(points))
    assert_allclose(spline.bending_energy / scale, expected.bending_energy)


def test_transforms_many_points_in_chunks():
    rng = np.random.default_rng(0)
    spline = fit_thin_plate_spline(*rng.normal(size=(2, 50, 2)).astype(np.float32))
    points = rng.normal(size=(101, 101, 2)).astype(np.float32)
    mapped = spline.transform(points)
    assert mapped.dtype == np.float32
    assert_allclose(mapped[-1], spline.transform(points[-1]), atol=1e-2)


def test_gradients_match_finite_differences(x64):
    source, target, direction = np.random.default_rng(0).normal(size=(3, 6, 2))

    def compute_cost(source):
        spline = fit_thin_plate_spline(source, target)
        return spline.bending_energy + spline.transform(target).sum()

    slope = np.sum(jax.jit(jax.grad(compute_cost))(source) * direction)
    upper, lower = (compute_cost(source + step * direction) for step in (1e-6, -1e-6))
    assert_allclose(slope, (upper - lower) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SQUARE[[0, 1, 2, 1]], "Landmarks 1 and 3 of source coincide"),
        (np.outer(range(4), [1, 2]), "not on one line"),
        (np.pad(SQUARE, ((0, 0), (0, 1))), "not on one plane"),
        (SQUARE[:2], "at least 3 landmarks"),
        (SQUARE[None], r"shape \(1, 4, 2\)"),
        (SQUARE * np.nan, r"source\[0, 0\] is nan"),
    ],
)
def test_rejects_a_degenerate_source(source, message):
    with pytest.raises(ValueError, match=message):
        fit_thin_plate_spline(source, source)
