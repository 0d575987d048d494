"""What every method of the conditional test shares, and the choice among them."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geojax import geometry
from geojax.geometry import KendallShape, MetricSpace, Precomputed, Sphere
from geojax.learning import conditional_independence_test

METHODS = ["residual", "permutation", "bootstrap"]


def run_test(*data, **options):
    return conditional_independence_test(*data, **{"key": 0, "n_resamples": 99} | options)


def assert_same_test(actual, expected, tolerance=1e-6):
    assert_allclose(actual.statistic, expected.statistic, atol=tolerance)
    assert_allclose(actual.null_distribution, expected.null_distribution, atol=tolerance)
    for name in "pvalue", "local_pvalues", "adjusted_pvalues":
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6)


def draw_data(method="residual", n=120, effect=0.0, seed=0):
    """Return x, y and z, with ties in z if the method needs them."""
    x_noise, y_noise, z = np.random.default_rng(seed).normal(size=(3, n))
    z = z.round() if method == "permutation" else z
    return z + x_noise, z + y_noise + effect * x_noise, z


@pytest.mark.parametrize("method", METHODS)
def test_the_global_test_does_not_depend_on_the_locations(method):
    data = draw_data(method)
    full, bare = run_test(*data, method=method), run_test(*data, method=method, at=())
    assert_allclose(bare.null_distribution, full.null_distribution, atol=1e-12)
    expected = (1 + np.sum(full.null_distribution >= full.statistic)) / 100
    assert bare.pvalue == full.pvalue == expected
    assert bare.local_pvalues.shape == bare.curve.correlation.shape == (0,)
    assert (full.adjusted_pvalues >= full.local_pvalues).all()
    assert_allclose(run_test(*data, method=method, key=1).statistic, full.statistic, atol=1e-12)
    assert full.method == method
    assert full.bandwidth == full.curve.bandwidth


@pytest.mark.parametrize("method", METHODS)
def test_units_and_row_order_do_not_matter(method):
    x, y, z = draw_data(method)
    expected, order = run_test(x, y > 0, z, method=method), np.argsort(y)
    actual = run_test(x[order], y[order] > 0, 365.25 * z[order] + 1e5, method=method)
    assert_same_test(actual, expected)


@pytest.mark.parametrize("method", ["residual", "permutation"])
@pytest.mark.parametrize(("scale", "dtype"), [(1e-20, "f4"), (1e-80, "f8"), (1e80, "f8")])
def test_extreme_scales_give_the_unscaled_result(method, scale, dtype):
    data = np.array(draw_data(method, effect=0.2))
    actual = run_test(*(scale * data).astype(dtype), method=method)
    assert_same_test(actual, run_test(*data, method=method), 1e-3)
    assert actual.pvalue.dtype == actual.effect_size.dtype == dtype


@pytest.mark.parametrize(
    ("method", "has_clusters"), [*((m, False) for m in METHODS), ("residual", True)]
)
def test_tied_rows_in_any_order_give_one_pvalue(method, has_clusters):
    rng = np.random.default_rng(1)
    x, y, z = rng.integers(3, size=(3, 90))
    clusters = rng.integers(30, size=90)

    def run_reordered(order):
        labels = clusters[order] if has_clusters else None
        return run_test(x[order], y[order], z[order], method=method, clusters=labels)

    expected = run_reordered(np.arange(90))
    for _ in range(3):
        assert_same_test(run_reordered(rng.permutation(90)), expected)


def test_the_default_method_follows_the_design():
    x, y, z = draw_data()
    site, subject = np.arange(120) % 4, np.arange(120) // 4
    many_factors = {f"c{j}": np.random.default_rng(j).random(120) < 0.5 for j in range(10)}
    assert run_test(x, y, site.astype(str)).method == "permutation"
    assert run_test(x, y, {"site": site.astype(str), "sex": z > 0}).method == "permutation"
    assert run_test(x, y, z).method == "residual"
    assert run_test(x, y, site).method == "residual"
    assert run_test(x, y, many_factors).method == "residual"
    assert run_test(x, y, site.astype(str), clusters=subject).method == "residual"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "permutation"}, "0 of the 120 rows have an equal row.*method='residual'"),
        ({"method": "permutation", "clusters": np.arange(120) // 2}, "not valid with clusters"),
        ({"method": "bootstrap", "clusters": np.arange(120) // 2}, "not valid with clusters"),
        ({"method": "bootstrap", "strata": np.arange(120) % 2}, "neither along nor strata"),
        ({"method": "bootstrap", "basis_size": 5}, "basis_size has no meaning"),
        ({"clusters": np.arange(120) % 5}, "5 distinct labels, and at least 8"),
        ({"basis_size": -1}, "basis_size must be at least 0"),
    ],
)
def test_an_invalid_design_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run_test(*draw_data(), **options)


@pytest.mark.parametrize("convert", [pd.Categorical, np.asarray, lambda site: 1.5 * site])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_variable_that_is_constant_within_categories_is_refused(convert, dtype):
    site, x = np.arange(120) % 4, draw_data()[0]
    constant = np.array([0.1, 0.7, 0.3, 0.9], dtype)[site]
    with pytest.raises(ValueError, match="y is constant, or z determines it"):
        run_test(x, constant, convert(site))
    with pytest.raises(ValueError, match="x is constant, or z determines it"):
        run_test(constant > 0.5, x, convert(site))


def test_labels_of_single_rows_are_refused():
    x, y, z = draw_data()
    names = [f"subject {i}" for i in range(120)]
    for covariates in names, {"name": names, "age": z}:
        with pytest.raises(ValueError, match="cannot support"):
            run_test(x, y, covariates)


@pytest.mark.parametrize("method", METHODS)
def test_nan_distances_are_refused(method):
    class Root(MetricSpace):
        shape = ()

        def dist(self, p, q):
            return (abs(p - q) - 0.5) ** 0.5

    with pytest.raises(ValueError, match="Correct its dist method"):
        run_test(*draw_data(method, n=30), method=method, x_space=Root(), at=())


@pytest.mark.parametrize("method", ["residual", "permutation"])
def test_dependence_that_arc_length_misses_is_found(method):
    directions, z = Sphere(3).random_point(0, 200), draw_data(method, 200)[2]
    test = run_test(directions, abs(directions[:, 2]), z, x_space=Sphere(3), method=method, at=())
    assert test.pvalue == 0.01


@pytest.mark.parametrize("method", ["residual", "permutation"])
def test_one_gross_outlier_in_float32_changes_little(method):
    x, y, z = np.array(draw_data(method, 200, effect=0.4), np.float32)
    clean = run_test(x, y, z, method=method, at=())
    x[7] = 9999
    test = run_test(x, y, z, method=method, at=())
    assert test.pvalue == clean.pvalue == 0.01
    assert_allclose(test.effect_size, clean.effect_size, rtol=0.15)


def test_the_effect_size_is_near_the_squared_partial_correlation():
    test = run_test(*draw_data(n=2000, effect=0.75), at=())
    assert 0.8 * 0.36 < test.effect_size < 0.36
    assert abs(run_test(*draw_data(n=2000), at=()).effect_size) < 0.005


def test_a_far_location_has_a_pvalue_of_one():
    test = run_test(*draw_data(effect=2), at=[0, 99])
    assert test.adjusted_pvalues.tolist() == test.local_pvalues.tolist() == [0.01, 1]


def test_strata_act_as_a_categorical_column():
    x, y, z = draw_data()
    site = np.arange(120) % 6
    x, y = x + 3 * np.sin(site), y + 3 * np.sin(site)
    assert run_test(x, y, z).pvalue == 0.01
    test = run_test(x, y, z, strata=site)
    assert test.pvalue > 0.05
    assert_allclose(
        test.effect_size, run_test(x, y, {"z": z, "s": site.astype(str)}).effect_size, atol=0.005
    )


def test_local_tests_follow_the_chosen_column():
    x, y, age, dose = np.random.default_rng(0).normal(size=(4, 400))
    z = {"dose": dose, "age": age, "sex": np.arange(400) % 2 == 0}
    test = run_test(x + dose, np.where(age > 0, x, y) + dose, z, along="age", at=[-1.0, 1.0])
    assert (test.adjusted_pvalues < 0.05).tolist() == [False, True]


@pytest.mark.parametrize(
    "space",
    [
        geometry.Torus(2),
        geometry.Hyperbolic(3),
        geometry.Grassmann((4, 2)),
        geometry.SpecialOrthogonal(3),
        geometry.SPDAffineInvariant(3),
        geometry.SPDBuresWasserstein(3),
        geometry.SPDLogCholesky(17),
        geometry.Correlation(3),
        geometry.KendallShape((5, 3)),
        geometry.Power(Sphere(3), 2),
        geometry.Product(Sphere(3), geometry.Euclidean(2)),
    ],
    ids=str,
)
def test_every_space_serves_as_x_and_as_z(space):
    rng, base = np.random.default_rng(0), space.random_point(0)
    z, shared, noise = rng.normal(size=(3, 100))
    tangents = rng.normal(0, 0.02, (100, space.dim))
    tangents[:, :2] += 0.1 * np.column_stack([z, shared])
    points = space.exp(base, space.from_coordinates(base, tangents))
    options = {"at": (), "n_resamples": 999}
    assert run_test(points, z + 0.3 * noise, z, x_space=space, **options).pvalue > 0.01
    assert run_test(points, z + shared + noise, z, x_space=space, **options).pvalue == 0.001
    x, y = z + rng.normal(0, 0.7, (2, 100))
    assert run_test(x, y, points, z_space=space, **options).pvalue > 0.01


def test_z_on_a_manifold():
    z = Sphere(3).random_point(0, 200)
    x, y = z[:, 0] * z[:, 1] + 0.2 * np.random.default_rng(0).normal(size=(2, 200))
    for points, space in (z, Sphere(3)), (Sphere(3).pairwise_dist(z), Precomputed()):
        assert run_test(x, y, points, z_space=space).pvalue > 0.05
        assert run_test(x, x + y, points, z_space=space).pvalue == 0.01


@pytest.mark.parametrize("method", METHODS)
def test_an_eager_call_compiles_nothing_and_leaves_arrays_alone(method, caplog):
    data = np.array(draw_data(method, 77))
    before = data.copy()
    with jax.log_compiles():
        test = run_test(*data, method=method)
    assert "Compiling" not in caplog.text
    assert_array_equal(data, before)
    assert all(hasattr(test, name) for name in test._summary())


def test_wing_shape_depends_on_sex_given_size(external):
    wings = pd.read_csv(external / "drosophila_wings.csv")
    shapes = wings.loc[:, "x1":].to_numpy().reshape(-1, 12, 2)
    test = run_test(shapes, wings.sex, wings.centroid_size, x_space=KendallShape((12, 2)), at=())
    assert test.pvalue == 0.01
    assert test.approximate_pvalue < 1e-5
