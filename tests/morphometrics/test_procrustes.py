import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from geojax.morphometrics import compute_procrustes_coordinates, compute_size_and_shape_coordinates
from tests.morphometrics.data import apply_similarities, draw_outlines, load_landmarks


@pytest.mark.parametrize("dimension", [2, 3])
def test_matches_geomorph(dimension):
    X, expected = (load_landmarks(f"shapes{dimension}d{s}", dimension, 1) for s in ("", "_aligned"))
    assert_allclose(compute_procrustes_coordinates(X), expected, rtol=0, atol=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_size_and_shape_is_a_rigid_least_squares_fit(seed, dimension):
    rng = np.random.default_rng(seed)
    X = apply_similarities(rng, draw_outlines(rng, 6, 7, dimension))
    aligned = compute_size_and_shape_coordinates(X)
    assert_allclose([pdist(x) for x in aligned], [pdist(x) for x in X])
    assert_allclose(aligned.mean(axis=1), 0, atol=1e-12)
    # A rotation is optimal where the cross-product with the mean is symmetric and positive.
    products = aligned.mT @ aligned.mean(axis=0)
    assert_allclose(products, products.mT, atol=1e-9)
    assert (np.linalg.eigvalsh(products)[:, :2].sum(axis=1) > 0).all()
    moved = compute_size_and_shape_coordinates(apply_similarities(rng, X, scale=False))
    assert_allclose(pdist(moved.reshape(6, -1)), pdist(aligned.reshape(6, -1)))


def test_rejects_bad_landmarks():
    X = draw_outlines(np.random.default_rng(0), 4, 5)
    with pytest.raises(ValueError, match="from_wide"):
        compute_procrustes_coordinates(X.reshape(4, 10))
    with pytest.raises(TypeError, match="concrete"):
        jax.jit(compute_procrustes_coordinates)(X)
    for value, message in [(np.nan, "estimate_missing"), (np.inf, "infinite"), (1, "coincide")]:
        X[2] = value
        with pytest.raises(ValueError, match=rf"X\[2\].*{message}"):
            compute_procrustes_coordinates(X)
