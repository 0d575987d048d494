"""Curves along one of several covariates, and curves for labels."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from geojax.geometry import Sphere
from geojax.learning import change_points, local_correlation_band, local_distance_correlation

from . import literal


@pytest.fixture(scope="module")
def cohort():
    """Return x and y that share the effects of sex and site, and their noise above age 50."""
    rng = np.random.default_rng(0)
    z = {"site": rng.integers(6, size=600), "sex": rng.choice(["F", "M"], 600)}
    z = pd.DataFrame(z | {"age": rng.uniform(20, 80, 600)})
    shared = (3 * np.sin(2 * z.site) + 2 * (z.sex == "F") + z.age / 10).to_numpy()
    first, second = rng.normal(size=(2, 600))
    return shared + first, shared + np.where(z.age > 50, first, second), z


def test_the_default_curve_follows_age_and_is_adjusted(cohort):
    curve = local_distance_correlation(*cohort)
    assert (list(curve.at), curve.is_adjusted, curve.supported.sum()) == (["age"], True, 24)
    assert (abs(curve.corrected_correlation_squared[curve.at["age"] < 35]) < 0.08).all()
    assert (curve.corrected_correlation_squared[curve.at["age"] > 65] > 0.85).all()
    assert abs(change_points(curve)[0] - 50) < 5
    for options in ({"along": "age"}, {"at": curve.at}, {"along": "age", "at": curve.at["age"]}):
        assert_allclose(
            local_distance_correlation(*cohort, **options).correlation, curve.correlation
        )
    assert_allclose(
        local_correlation_band(*cohort, key=0).estimate, curve.corrected_correlation_squared.clip(0)
    )


def test_locations_in_all_of_z_are_not_adjusted(cohort):
    x, y, z = cohort
    at = {"age": 60, "sex": "F", "site": 2}
    curve = local_distance_correlation(*cohort, at=at, bandwidth={"age": 9, "site": 1})
    w = (z.sex == "F").to_numpy() * literal.kernel_weights(
        z[["age", "site"]].to_numpy(), [60, 2], [9, 1]
    )
    expected = literal.covariance(literal.distances(x), literal.distances(y), w)
    assert_allclose(curve.covariance_squared, expected)


def test_a_curve_on_a_manifold_is_adjusted(cohort):
    x, y, z = cohort
    points = np.column_stack([np.cos(x / 10), np.sin(x / 10), 0 * x])
    curve = local_distance_correlation(points, y, z, x_space=Sphere(3), at={"age": [30, 70]})
    assert_allclose(curve.corrected_correlation_squared, [0, 0.93], atol=0.08)


@pytest.mark.parametrize("along", ["sex", "height", 0, True])
def test_along_must_be_a_numeric_column(cohort, along):
    with pytest.raises(
        ValueError, match=r"not a numeric column of z. Pass one of \['site', 'age'\]"
    ):
        local_distance_correlation(*cohort, along=along)


def test_a_series_keeps_its_name(cohort):
    x, y, z = cohort
    curve = local_distance_correlation(x, y, z.age, along="age")
    assert (curve.to_frame().columns[0], curve.at.shape) == ("age", (24,))


@pytest.mark.parametrize("is_adjusted", [False, True])
@pytest.mark.parametrize("dtype", [bool, float])
def test_a_constant_class_effect_gives_a_flat_curve(dtype, is_adjusted):
    rng = np.random.default_rng(0)
    z, other = rng.uniform(-3, 3, (2, 1500))
    label = rng.random(1500) < expit(2.2 * z + is_adjusted * other / 2)
    x = 2 * label + rng.normal(size=1500) + is_adjusted * other
    covariates = {"z": z, "other": other} if is_adjusted else {"z": z}
    curve = local_distance_correlation(x, label.astype(dtype), covariates, bandwidth=0.3)
    assert curve.is_balanced
    assert curve.supported[[0, 1, 9, 14, -2, -1]].tolist() == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    assert_allclose(curve.corrected_correlation_squared[8:16], 0.53, atol=0.13)


def test_one_row_of_a_class_gives_no_support():
    x, z = np.random.default_rng(0).normal(size=(2, 243))
    curve = local_distance_correlation(x, ["M"] + ["F"] * 242, z)
    assert not curve.supported.any()
    with_rare_class = ["unknown"] + ["F", "M"] * 121
    assert local_distance_correlation(x, with_rare_class, z).supported.all()


def test_two_labels_give_a_function_of_their_odds_ratio():
    rng = np.random.default_rng(0)
    z = np.repeat(["a", "b"], 400)
    x = np.repeat([0, 0, 1, 1] * 2, [160, 40, 40, 160, 320, 40, 10, 30])
    y = np.repeat([0, 1, 0, 1] * 2, [160, 40, 40, 160, 320, 40, 10, 30])
    rows = rng.permutation(800)
    curve = local_distance_correlation(x[rows], y[rows], z[rows])
    roots = np.sqrt([16, 24])  # Yule's coefficient is the correlation at equal margins
    assert_allclose(
        curve.corrected_correlation_squared, ((roots - 1) / (roots + 1)) ** 2, atol=0.02
    )


def test_jit_agrees_for_the_default_bandwidth_and_a_traced_label(xyz, x64):
    def compute_curve(x, y, z):
        return local_distance_correlation(x, y, z).corrected_correlation_squared

    data = xyz[0], (xyz[1] > 0) * 1.0, xyz[2]
    assert_allclose(jax.jit(compute_curve)(*data), compute_curve(*data), atol=1e-10)


def test_an_adjusted_curve_refuses_differentiation(cohort):
    x, y, z = cohort
    with pytest.raises(TypeError, match="cannot differentiate"):
        jax.make_jaxpr(jax.grad(lambda x: local_distance_correlation(x, y, z).correlation[0]))(x)
