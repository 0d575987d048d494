import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse

from geojax.learning import screen_features
from geojax.learning.dependence._statistics.enhancement import as_edges, enhance_maps


def enhance_by_labelling(heights, adjacency):
    step, result = heights.max() / 100, np.zeros(len(heights))
    for threshold in np.linspace(0, heights.max(), 101)[1:]:
        above = heights >= threshold
        labels = sparse.csgraph.connected_components(adjacency[above][:, above], False)[1]
        result[above] += np.bincount(labels)[labels] ** 0.5 * threshold**2 * step
    return result


@given(st.integers(1, 30), st.sampled_from([0, 0.05, 0.2, 1]))
def test_enhancement_equals_labelling_at_each_threshold(n, density):
    rng = np.random.default_rng(n)
    adjacency, heights = rng.random((n, n)) < density, rng.normal(size=(2, n))
    heights[:, 0] = 1.5
    actual = enhance_maps(heights, as_edges(adjacency, n))
    assert_allclose(actual[1], enhance_by_labelling(heights[1], adjacency), atol=1e-12)


def test_enhancement_equals_nilearn_under_a_mask():
    utils = pytest.importorskip("nilearn.mass_univariate._utils")
    rng = np.random.default_rng(0)
    mask = rng.random((7, 8, 9)) < 0.8
    volume = ndimage.gaussian_filter(rng.normal(size=mask.shape), 1).clip(0) * mask
    neighbors = ndimage.generate_binary_structure(3, 1)
    expected = utils.calculate_tfce(volume[..., None], neighbors, two_sided_test=False)
    actual = enhance_maps(volume[mask][None], as_edges(mask, mask.sum()))
    assert_allclose(actual[0], expected[mask, 0] * volume.max() / 100, atol=1e-15)


def test_maps_without_positive_heights_give_zero():
    assert not enhance_maps(np.array([[0.0, 0, 0], [-1, -2, -1]]), as_edges(np.ones(3), 3)).any()


def test_a_weak_extended_effect_gains_from_each_form_of_adjacency():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(60, 150)), np.arange(60) % 2
    features[:, 40:70] += 0.65 * y[:, None]
    chain = np.eye(150, k=1)
    plain, *enhanced = (
        screen_features(features, y, key=0, n_resamples=199, adjacency=adjacency)
        for adjacency in (None, chain, sparse.csr_array(chain + chain.T), np.ones(150, bool))
    )
    for screen in enhanced:
        assert_array_equal(screen.adjusted_pvalues, enhanced[0].adjusted_pvalues)
        assert_array_equal(screen.pvalues, plain.pvalues)
    found = np.flatnonzero(enhanced[0].adjusted_pvalues <= 0.05)
    assert len(found) > 2 * (plain.adjusted_pvalues <= 0.05).sum()
    assert set(found) <= set(range(38, 72))


@pytest.mark.parametrize(
    "adjacency",
    [np.ones((3, 3)), sparse.eye_array(5), np.full((4, 4), np.nan), np.arange(16).reshape(4, 4)],
)
def test_a_bad_adjacency_is_refused(adjacency):
    with pytest.raises(ValueError, match=r"^adjacency"):
        screen_features(np.eye(8)[:, :4], np.arange(8), key=0, adjacency=adjacency)


def test_an_adjacency_frame_in_another_order_is_refused():
    features = pd.DataFrame(np.eye(8)[:, :3], columns=list("abc"))
    adjacency = pd.DataFrame(np.eye(3, k=1), list("bac"), list("bac"))
    with pytest.raises(ValueError, match="another order"):
        screen_features(features, np.arange(8), key=0, adjacency=adjacency)
