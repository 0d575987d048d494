import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Ellipse
from numpy.testing import assert_allclose

from geojax import plot
from geojax.geometry import Euclidean
from geojax.learning import fit_linear_model

N = 40
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"size": RNG.uniform(1, 5, N), "site": RNG.choice(list("ab"), N)})
DATA["sex"] = pd.Categorical(RNG.choice(["$F$", "M"], N), ["M", "$F$"])
SLOPES = np.where(DATA.sex == "M", 1.0, 3.0)
Y = np.outer(SLOPES * np.log(DATA["size"]) + 50 * (DATA.site == "a"), [0.6, 0.8, 0])
Y = Y + RNG.normal(0, 0.01, (N, 3))


def fit(formula="log(size) * sex + site", **options):
    return fit_linear_model(Euclidean(3), Y, formula, DATA, **options)


def get_points(ax):
    return np.vstack([collection.get_offsets().data for collection in ax.collections])


@pytest.mark.parametrize("distance_based", [False, True])
def test_allometry_draws_each_slope_without_the_other_terms(distance_based, ax):
    plot.allometry(fit(distance_based=distance_based), "size", by="sex", ax=ax)
    curves = [line.get_xydata() for line in ax.lines if len(line.get_xdata())]
    assert_allclose([np.polyfit(*curve.T, 1)[0] for curve in curves], [1, 3], atol=0.02)
    assert np.ptp(get_points(ax)[:, 1]) < 6
    assert [text.get_text() for text in ax.get_legend().texts] == ["M", r"\$F\$"]


def test_allometry_follows_a_curve_of_several_terms(ax):
    x = DATA["size"].to_numpy()
    for formula in ("size + I(size**2)", "bs(size, df=3)"):
        ax.clear()
        model = fit_linear_model(Euclidean(1), x**2, formula, DATA)
        plot.allometry(model, "size", ax=ax)
        assert ax.get_xlabel() == "size"
        assert_allclose(ax.lines[0].get_ydata(), ax.lines[0].get_xdata() ** 2 - np.mean(x**2))


def test_residuals_have_their_lengths_and_the_largest_are_numbered(ax):
    model = fit()
    lengths = np.linalg.norm(model.residuals, axis=1)
    plot.residuals(model, ax=ax)
    assert_allclose(get_points(ax)[:, 1], lengths)
    assert ax.texts[0].get_text() == str(lengths.argmax())


def test_group_scores_show_the_points_without_the_other_terms(ax):
    model = fit()
    plot.group_scores(model, "site", ax=ax)
    adjusted = model.remove_effects(["size", "sex"])
    variances = np.linalg.eigvalsh(np.cov(adjusted.T))[:0:-1]
    assert_allclose(get_points(ax).var(axis=0, ddof=1), variances, 1e-6)
    assert len(ax.findobj(Ellipse)) == 2


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="fit_linear_model"):
        plot.residuals(Y)
    with pytest.raises(ValueError, match="one numeric term"):
        plot.allometry(fit(), "sex")
    with pytest.raises(ValueError, match="Pass a factor"):
        plot.group_scores(fit(), "size")
