import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

from geojax import plot
from geojax.learning import compute_mds

POINTS = np.random.default_rng(0).normal(size=(30, 3)) * [3, 2, 1]


def test_group_ellipses_are_normal_contours(ax):
    groups = np.where(np.arange(30) < 28, "many", "two")
    assert plot.embedding(POINTS, (2, 0), color=groups, level=0.8, ax=ax) is ax
    (ellipse,), members = ax.patches, POINTS[:28, [2, 0]]
    rim = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - members.mean(0)
    assert_allclose(np.sum(rim @ np.linalg.inv(np.cov(members.T)) * rim, 1), chi2.ppf(0.8, 2))
    assert ax.dataLim.contains(*(0.999 * rim[0] + members.mean(0)))


def test_axes_state_the_share_of_variance(ax):
    plot.embedding(compute_mds(None, POINTS), ax=ax)
    variances = np.linalg.eigvalsh(np.cov(POINTS.T))
    assert ax.get_xlabel() == f"MDS 1 ({variances[-1] / variances.sum():.1%})"


def test_column_names_label_the_axes():
    table = pd.DataFrame(POINTS[:, :2], columns=["east", "north"])
    for ax in plot.embedding(table), plot.ellipses(np.repeat([np.eye(2)], 30, axis=0), table):
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.embedding(np.ones((3, 2, 2))), "compute_mds"),
        (lambda: plot.embedding(POINTS, (0, 3)), "0 to 2"),
        (lambda: plot.embedding(pd.DataFrame(POINTS), color=pd.Series(range(30))[::-1]), "indexes"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
