import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geojax.morphometrics import estimate_missing_landmarks
from tests.morphometrics.data import apply_similarities, draw_outlines, load_json, load_landmarks


@pytest.mark.parametrize("dimension", [2, 3])
def test_matches_geomorph(dimension):
    X = load_landmarks(f"shapes{dimension}d", dimension, 1)
    expected = load_json(f"shapes{dimension}d_missing")
    missing = expected["specimen"], expected["landmark"]
    X[missing] = np.nan
    filled = estimate_missing_landmarks(X)
    assert_allclose(filled[missing], expected["estimate"], rtol=0, atol=1e-10)
    assert np.isnan(X[missing]).all()
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])


@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_recovers_copies_of_one_shape(seed, dimension):
    rng = np.random.default_rng(seed)
    expected = apply_similarities(rng, np.tile(rng.normal(size=(9, dimension)), (6, 1, 1)))
    X = expected.copy()
    X[rng.integers(1, 6, 4), rng.integers(9, size=4), rng.integers(dimension, size=4)] = np.nan
    assert_allclose(estimate_missing_landmarks(X), expected, atol=1e-8)


def test_complete_data_is_unchanged():
    X = draw_outlines(np.random.default_rng(0), 4, 6)
    assert_array_equal(estimate_missing_landmarks(X), X)


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        (np.s_[:, 3], "No specimen of X is complete.*such as 3"),
        (np.s_[2, 2:], r"at least 3 landmarks.*X\[2\]"),
        (np.s_[1], r"at least 3 landmarks.*X\[1\]"),
    ],
)
def test_rejects_too_few_landmarks(missing, message):
    X = draw_outlines(np.random.default_rng(0), 4, 6)
    X[missing] = np.nan
    with pytest.raises(ValueError, match=message):
        estimate_missing_landmarks(X)


def test_landmarks_may_coincide_in_the_mean():
    X = draw_outlines(np.random.default_rng(0), 9, 6)[:, [*range(6), 0]]
    X[2, 3] = X[4, 6] = np.nan
    filled = estimate_missing_landmarks(X)
    assert_allclose(filled[4, 6], X[4, 0], atol=1e-12)
    # The repeated landmark has twice the weight in the superimposition, so the means differ.
    expected = estimate_missing_landmarks(np.delete(X[:, :6], 4, axis=0))
    assert_allclose(filled[2, 3], expected[2, 3], atol=1e-2)
