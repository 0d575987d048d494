import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from geojax import plot
from geojax.geometry import KendallShape, align_landmarks
from geojax.learning import principal_geodesic_analysis
from geojax.plot._landmarks import choose_magnification, compute_projection

QUADRILATERAL = np.array([[0, 0], [4, 0], [3, 2], [0, 1.0]])
# Its principal axes are x, y and z, in this order.
OCTAHEDRON = np.concatenate([np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])])
GROUPS = np.arange(40) % 2
Z = np.arange(40.0) // 2
TWO_SHAPES = QUADRILATERAL + GROUPS[:, None, None] * [[0, 0], [0, 0], [0, 0.05], [0, 0]]


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_small_differences_are_magnified_by_the_stated_factor(ax):
    plot.shape_trajectories(TWO_SHAPES, Z, GROUPS, at=[10], ax=ax)
    assert get_texts(ax) == ["Differences magnified ×30"]
    M = KendallShape((4, 2))
    drawn = M.dist(*(line.get_xydata() for line in ax.lines))
    assert_allclose(drawn, 30 * M.dist(*TWO_SHAPES[:2]), rtol=0.01)


@given(st.floats(1e-6, 1))
def test_automatic_magnification_keeps_displacements_small(size):
    factor = choose_magnification(OCTAHEDRON, np.full((6, 3), size / 3**0.5))
    assert factor == 1 or factor * size <= 0.6 * (1 + 1e-12)
    assert factor == 500 or 2 * factor * size > 0.6


def test_rounding_error_is_not_magnified(ax):
    plot.shape_trajectories(np.repeat([QUADRILATERAL], 40, axis=0), Z, ax=ax)
    assert get_texts(ax) == ["Differences to scale"]


def test_equal_groups_remain_visible(ax):
    landmarks = np.repeat([QUADRILATERAL], 40, axis=0)
    plot.shape_trajectories(landmarks, Z, GROUPS, at=[10], links=[[0, 1]], ax=ax)
    first_link, first_dots, second_link, second_dots = ax.lines
    assert first_link.get_linewidth() >= second_link.get_linewidth() + 1
    assert first_dots.get_markersize() >= second_dots.get_markersize() + 2


def test_small_groups_are_drawn_or_named(ax):
    z = np.append(Z[:37], [90, 91, 92])
    groups = ["single"] + ["main"] * 36 + ["late"] * 3
    plot.shape_trajectories(TWO_SHAPES, pd.Series(z, name="Age"), groups, ax=ax)
    assert get_legend_labels(ax) == ["single (too few specimens)", "main", "late"]
    assert (ax.get_xlabel(), ax.get_xticks()[-1]) == ("Age", 91)


def test_rotation_is_anticlockwise_and_numbers_follow(ax):
    plot.shapes([QUADRILATERAL], rotation=90, numbers=True, ax=ax)
    x, y = align_landmarks(QUADRILATERAL, QUADRILATERAL).T
    assert get_texts(ax) == ["0", "1", "2", "3", "Differences to scale"]
    assert_allclose([text.xy for text in ax.texts[:4]], np.transpose([-y, x]), atol=1e-12)


@pytest.mark.parametrize(
    ("view", "columns"), [(None, [0, 1]), ((90, 0), [0, 2]), ((0, 90), [2, 1])]
)
def test_views_of_a_solid(ax, view, columns):
    solids = OCTAHEDRON @ Rotation.random(3, 0).as_matrix()
    plot.shapes(solids, view=view, ax=ax)
    expected = pdist(OCTAHEDRON[:, columns]) / np.linalg.norm(OCTAHEDRON)
    assert_allclose(pdist(ax.lines[-1].get_xydata()), expected, atol=1e-9)


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_a_view_faces_the_viewer_without_mirroring(elevation, azimuth):
    right, up = compute_projection(OCTAHEDRON, 30, (elevation, azimuth)).T
    a, e = np.radians([azimuth, elevation])
    expected = [np.cos(e) * np.sin(a), np.sin(e), np.cos(e) * np.cos(a)]
    assert_allclose(np.cross(right, up), expected, atol=1e-12)


def test_modes_of_solids_are_magnified(ax):
    solids = OCTAHEDRON + np.random.default_rng(0).normal(0, 0.01, (20, 6, 3))
    pga = principal_geodesic_analysis(KendallShape((6, 3)), solids)
    plot.pga_mode(pga, magnification=7, ax=ax)
    assert get_texts(ax) == ["Differences magnified ×7"] and len(ax.lines) == 6


@pytest.mark.parametrize("dtype", [int, float])
def test_zeros_and_ones_get_a_legend_and_group_averages(dtype):
    ax = plot.shapes(
        TWO_SHAPES, color=pd.Series(GROUPS.astype(dtype), name="Treated"), magnification=1
    )
    assert get_legend_labels(ax) == ["0", "1"] and len(ax.figure.axes) == 1
    assert ax.get_legend().get_title().get_text() == "Treated"
    averages = [line.get_xydata() for line in ax.lines[-3:-1]]
    assert KendallShape((4, 2)).dist(averages, TWO_SHAPES[:2]).max() < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z": pd.Series(Z), "groups": pd.Series(GROUPS).sort_values()}, "pandas indexes"),
        ({"magnification": 0}, "magnification must be positive"),
        ({"magnification": "big"}, "'auto' or a positive"),
        ({"rotation": np.nan}, "rotation must be"),
        ({"view": (0, 0)}, "3-D landmarks"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        plot.shape_trajectories(TWO_SHAPES, **{"z": Z} | options)
