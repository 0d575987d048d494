import io

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes

from geojax import datasets, plot
from geojax.geometry import Euclidean, KendallShape
from geojax.learning import principal_geodesic_analysis, select_kernel_bandwidth

MATRICES = np.array([[[4.0, 0], [0, 1]], [[2, 1], [1, 2]]])
HEADS = datasets.load_trilobites()


def render_svg(ax):
    """Return the SVG, in which plain text stays whole and mathematics is split into glyphs."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue().replace("\N{ZERO WIDTH SPACE}", "")


@settings(max_examples=10)
@given(st.text("$_\\^{a", min_size=1, max_size=6))
@example("_wild")
@example("$5 to $10")
@example(r"$\nosuchcommand$")
def test_labels_stay_text(label):
    color = pd.Series([label, "other"], name=f"{label}!")
    ax = plot.ellipses(MATRICES, color=color, ax=Figure().add_subplot())
    assert f">{label}</text>" in render_svg(ax) and f">{label}!</text>" in render_svg(ax)
    assert len(ax.legend().get_texts()) == 2


@pytest.mark.parametrize(
    "color",
    [
        pd.Series(pd.Categorical(["high", "low"], ["low", "unused", "high"])),
        pl.Series(["high", "low"], dtype=pl.Enum(["low", "unused", "high"])),
    ],
)
def test_categories_keep_their_order(ax, color):
    plot.ellipses(MATRICES, color=color, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["low", "high"]
    assert ax.patches[1].get_edgecolor() == matplotlib.colors.to_rgba(ax.lines[0].get_color())


@pytest.mark.parametrize("color", [pl.Series("age", [20, 70]), {"age": [20, 70]}])
def test_numbers_get_a_color_bar(color):
    ax = plot.ellipses(MATRICES, color=color)
    assert (ax.figure.axes[1].get_ylabel(), ax.figure.axes[1].get_ylim()) == ("age", (20, 70))


def test_ellipses_are_contours_of_the_mahalanobis_distance(ax):
    assert plot.ellipses(MATRICES, np.zeros((2, 2)), scale=2, ax=ax) is ax
    for patch, matrix in zip(ax.patches, MATRICES, strict=True):
        rim = patch.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]])
        assert_allclose(np.einsum("ni,ij,nj->n", rim, np.linalg.inv(matrix), rim), 4)


def test_the_globe_has_east_to_the_right_and_a_hollow_far_side(ax):
    plot.sphere([[0.6, 0.8, 0], [-0.6, 0, 0.8]], view=(0, 0), ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), [[0.8, 0], [0, 0.8]], atol=1e-15)
    assert (ax.collections[0].get_facecolors()[:, 3] > 0).tolist() == [True, False]
    assert plot.sphere_geodesics([1, 0, 0], [0, 0, 1], ax=ax) is ax
    expected = [np.zeros(65), np.sin(np.linspace(0, np.pi / 2, 65))]
    assert_allclose(ax.lines[-2].get_xydata()[:-1].T, expected, atol=1e-12)
    assert len(ax.patches) == 1
    with pytest.raises(ValueError, match="another view"):
        plot.sphere([1, 0, 0], view=(10, 0), ax=ax)


def test_shapes_are_superimposed(ax):
    assert plot.shapes(HEADS.landmarks, links=HEADS.links, ax=ax) is ax
    mean, first = ax.lines[-1].get_xydata(), np.array(ax.collections[0].get_offsets()[:16])
    raw = (HEADS.landmarks[0] - HEADS.landmarks[0].mean(axis=0)) / HEADS.size[0]
    assert_allclose(first, raw @ orthogonal_procrustes(raw, mean)[0], atol=1e-10)
    assert mean[0, 1] > mean[3, 1]  # the head faces up, as digitised


def test_trajectories_skip_values_that_a_group_does_not_reach(ax):
    z = np.linspace(0, 1, len(HEADS.ids))
    groups = np.where(z < 0.5, "young", "old")
    landmarks = np.where((z < 0.5)[:, None, None], HEADS.landmarks[0], HEADS.landmarks[3])
    plot.shape_trajectories(landmarks, z, groups, at=[0.1, 0.9], bandwidth=0.1, ax=ax)
    young, old = (line.get_xydata() for line in ax.lines)
    assert_allclose([young.mean(axis=0), old.mean(axis=0)], [[0.1, 0], [0.9, 0]], atol=1e-12)
    assert KendallShape((16, 2)).dist([young, old], HEADS.landmarks[[0, 3]]).max() < 1e-9


def test_scores_and_modes(ax):
    pga = principal_geodesic_analysis(KendallShape((16, 2)), HEADS.landmarks)
    assert plot.pga_scores(pga, (1, 0), ax=ax) is ax
    assert_allclose(ax.collections[0].get_offsets(), pga.coordinates[:, ::-1])
    assert ax.get_xlabel() == f"PG 2 ({100 * pga.explained_variance_ratio[1]:.1f}%)"
    drawn = plot.pga_mode(pga, 1).lines[-1].get_xydata()
    assert_allclose(pga.space.dist(drawn, pga.mean), 2 * pga.coordinates[:, 1].std(ddof=1))
    with pytest.raises(ValueError, match="larger n_components"):
        plot.pga_scores(pga, (0, 2))
    with pytest.raises(ValueError, match="cannot draw"):
        plot.pga_mode(principal_geodesic_analysis(Euclidean(2), MATRICES[0]))


def test_cross_validation_is_drawn_in_order(ax):
    selection = select_kernel_bandwidth(None, range(9), range(9), [4, 1, 2])
    assert plot.cross_validation(selection, ax=ax) is ax
    assert_allclose(ax.lines[0].get_data(), [[1, 2, 4], selection.scores[[1, 2, 0]]])


def test_cross_validation_with_one_bandwidth_for_each_column(ax):
    X = np.random.default_rng(0).normal(size=(30, 2))
    selection = select_kernel_bandwidth(None, X * [1, 100], np.sin(X).sum(axis=1))
    multiples, scores = plot.cross_validation(selection, ax=ax).lines[0].get_data()
    assert_allclose(multiples[scores.argmin()], 1)
    assert_allclose(multiples * selection.bandwidth[1], np.sort(selection.bandwidths[:, 1]))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.ellipses(MATRICES, color=[1, 2, 3]), "each of 2 samples"),
        (lambda: plot.ellipses(MATRICES, color=["a", None]), r"color\[1\] is missing"),
        (lambda: plot.ellipses(-MATRICES), "not positive definite"),
        (lambda: plot.sphere([[2, 0, 0]]), r"points\[0\]"),
        (lambda: plot.sphere([1, 0, 0], ax=Figure().add_subplot(projection="3d")), "2-D"),
        (lambda: plot.shapes(np.ones((4, 6))), "from_wide"),
        (lambda: plot.shapes(HEADS.landmarks, links=[[15, 16]]), "from 0 to 15"),
        (lambda: plot.cross_validation(MATRICES), "select_kernel_bandwidth"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
