import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from geojax import plot
from geojax.learning import (
    conditional_independence_test,
    local_correlation_band,
    local_distance_correlation,
)

X, NOISE, Z = np.random.default_rng(0).normal(size=(3, 100))
Y = X * Z + NOISE


@pytest.fixture(scope="module")
def result():
    return conditional_independence_test(X, Y, Z, key=0)


def test_curve_with_pvalues(ax, result):
    assert plot.correlation_curve(result, ax=ax) is ax
    shown = result.curve.supported
    upper, lower = (axes.get_position() for axes in ax.figure.axes)
    assert lower.y1 < upper.y0
    assert_allclose(ax.lines[1].get_xdata(), result.curve.at)
    assert_allclose(
        ax.lines[1].get_ydata()[shown], result.curve.corrected_correlation_squared[shown]
    )
    for line in (ax.figure.axes[1].lines[0], plot.pvalue_curve(result).lines[0]):
        assert_allclose(10 ** -line.get_ydata()[shown], result.adjusted_pvalues[shown])


def test_unsupported_locations_are_blank_and_the_rest_sorted(ax, result):
    flipped = dataclasses.replace(
        result.curve, locations=-result.curve.at, supported=result.curve.at > 0
    )
    at, values = plot.correlation_curve(flipped, ax=ax).lines[1].get_data()
    assert (np.diff(at) > 0).all()
    assert np.isnan(values).tolist() == (at >= 0).tolist()


def test_band(ax, result):
    band = local_correlation_band(X, Y, Z, key=0)
    plot.correlation_curve(result, band, pvalues=False, ax=ax)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(heights) == {*band.lower[band.supported], *band.upper[band.supported]}
    assert len(ax.figure.axes) == 1


def test_one_curve_per_category(ax):
    curve = local_distance_correlation(X, Y, {"cost in $": Z, "site": ["_a", "b"] * 50})
    plot.correlation_curve(curve, ax=ax)
    assert [text.get_text()[-2:] for text in ax.get_legend().get_texts()] == ["_a", "b"]
    assert_allclose(ax.lines[2].get_xdata(), curve.at["cost in $"][curve.at["site"] == "b"])


def test_null_distribution(ax, result):
    assert plot.null_distribution(result, ax=ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == 999
    assert ax.lines[0].get_xdata()[0] == result.statistic


def test_results_without_a_curve_are_refused(result):
    plane = dataclasses.replace(result.curve, locations=np.outer(result.curve.at, [1, 2]))
    with pytest.raises(ValueError, match="exactly one numeric column"):
        plot.correlation_curve(dataclasses.replace(plane, labels=(("a", None), ("b", None))))
    with pytest.raises(TypeError, match="conditional_independence_test"):
        plot.pvalue_curve(result.curve)


def test_panels_in_axes_outside_a_grid(ax, result):
    inner = ax.figure.add_axes((0.2, 0.2, 0.6, 0.6))
    plot.correlation_curve(result, ax=inner)
    assert 0.2 < ax.figure.axes[-1].get_position().y1 < inner.get_position().y0


def test_axes_name_the_covariate_and_the_measure(ax):
    plot.correlation_curve(local_distance_correlation(X, Y > 0, pd.Series(Z, name="age")), ax=ax)
    assert (ax.get_xlabel(), "class-balanced" in ax.get_ylabel()) == ("age", True)
