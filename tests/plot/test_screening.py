import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geojax import plot
from geojax.geometry import Euclidean
from geojax.learning import screen_features

HEXAGON = np.column_stack([np.cos(np.arange(6) * np.pi / 3), np.sin(np.arange(6) * np.pi / 3)])


@pytest.fixture(scope="module")
def screen():
    """Return six features, of which only number 4 depends on y, negatively."""
    features, y = np.random.default_rng(0).normal(size=(40, 6)), np.arange(40) % 2
    features[:, 4] -= 4 * y
    return screen_features(features, y, key=0)


def test_edges_are_placed_by_the_upper_triangle(screen, ax):
    plot.screening_edges(screen, ["a", "$b$", "c", "d"], ax=ax)
    matrix = ax.images[0].get_array()
    assert matrix[1, 3] == matrix[3, 1] == -screen.effect_sizes[4]
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[1, 3], [3, 1]]
    assert ax.get_xticklabels()[1].get_text() == r"\$b\$"
    with pytest.raises(ValueError, match="matrix of 4 regions"):
        plot.screening_edges(screen, list("abc"), ax=ax)
    assert plot.screening_edges(screen, list("abc"), diagonal=True).images[0].get_size() == (3, 3)


def test_landmarks_show_significance_and_the_slope(ax):
    noise, y = np.random.default_rng(0).normal(size=(40, 6, 2)), np.arange(40) % 2
    landmarks = HEXAGON + noise / 100
    landmarks[:, 2, 1] += 0.3 * y
    screen = screen_features(landmarks, y, key=0, feature_space=Euclidean(2))
    dots, arrows = plot.screening_landmarks(screen, HEXAGON, ax=ax).collections
    assert dots.get_sizes().argmax() == 2
    assert_allclose([*arrows.X, *arrows.Y], HEXAGON[2])
    assert arrows.V[0] > 10 * abs(arrows.U[0])
    with pytest.raises(ValueError, match="one landmark per feature"):
        plot.screening_landmarks(screen, HEXAGON[:5], ax=ax)


def test_slices_colour_only_significant_voxels(screen, ax):
    mask = np.zeros((3, 2, 4), bool)
    mask[:, 1, 1:3] = True  # feature 4 is voxel (2, 1, 1)
    plot.screening_slices(screen, mask, ax=ax)
    assert ax.texts[0].get_text() == "k = 1"
    assert_array_equal(np.argwhere(~ax.images[1].get_array().mask), [[1, 2]])
    other = plot.screening_slices(screen, mask, axis=0, slices=[0, 2], background=np.arange(6))
    assert [image.get_array().count() for image in other.images] == [2, 0, 2, 1]
    with pytest.raises(ValueError, match="24 nonzero voxels"):
        plot.screening_slices(screen, np.ones((3, 2, 4)), ax=ax)
    with pytest.raises(ValueError, match="from 0 to 3"):
        plot.screening_slices(screen, mask, slices=[4], ax=ax)
