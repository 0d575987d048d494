import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax.geometry import Euclidean, KendallShape, Precomputed, Sphere
from geojax.learning import fit_linear_model
from tests.learning.regression.linear.r_values import R_VALUES, load_directions, load_shapes


def assert_table_matches(table, expected, rtol=1e-8):
    count = len(table.terms)
    assert table.df.tolist() == expected["df"][:count]
    assert table.residual_df == expected["df"][-2]
    assert_allclose(table.sums_of_squares, expected["ss"][:count], rtol)
    assert_allclose(table.r_squared, expected["r2"][:count], rtol)
    assert_allclose(table.statistics, expected["f"][:count], rtol)
    totals = table.residual_sum_of_squares, table.total_sum_of_squares
    assert_allclose(totals, expected["ss"][-2:], rtol)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("terms", "x + a * b", {"ss_type": 1}),
        ("terms_covariate_last", "a * b + x", {"ss_type": 1}),
        ("margin", "x + a * b", {"terms": ["x", "a:b"]}),
        ("margin_additive", "x + a + b", {}),
        ("one_way", "a", {}),
    ],
)
def test_distance_based_tables_match_adonis2(name, formula, options):
    data, U, D = load_directions()
    expected = R_VALUES["adonis2"][name]
    for model in (
        fit_linear_model(Precomputed(), D, formula, data),
        fit_linear_model(Sphere(3), U, formula, data, distance_based=True),
    ):
        table = model.compute_anova(key=0, n_resamples=9, **options)
        assert list(table.terms) == expected["term"][:-2]
        assert_table_matches(table, expected)


def test_overall_r_squared_matches_adonis2():
    data, _, D = load_directions()
    model = fit_linear_model(Precomputed(), D, "x + a * b", data)
    assert_allclose(model.r_squared, R_VALUES["adonis2"]["overall"]["r2"][0], 1e-8)


def test_procrustes_distances_match_adonis2():
    data, landmarks, _, expected = load_shapes(2)
    M = KendallShape((10, 2))
    model = fit_linear_model(M, landmarks, "log(size) * group", data, distance_based=True)
    assert_table_matches(model.compute_anova(key=0, ss_type=1), expected["adonis2_kendall"])


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize(
    ("ss_type", "name"), [(1, "type_1"), (2, "type_2"), (3, "type_3_sum_contrasts_centred")]
)
def test_tables_match_procd_lm(dimension, ss_type, name):
    data, landmarks, aligned, expected = load_shapes(dimension)
    model = fit_linear_model(Euclidean(aligned.shape[1]), aligned, "log(size) * group", data)
    assert_table_matches(model.compute_anova(key=0, ss_type=ss_type), expected[name])
    # The logarithm differs from geomorph's projection in the third order of the distance.
    model = fit_linear_model(KendallShape(landmarks.shape[1:]), landmarks, model.formula, data)
    assert_table_matches(model.compute_anova(key=0, ss_type=ss_type), expected[name], 5e-3)


@pytest.mark.parametrize("dimension", [2, 3])
def test_coefficients_and_pairs_match_geomorph(dimension):
    data, _, aligned, expected = load_shapes(dimension)
    M = Euclidean(aligned.shape[1])
    for name, formula in [("additive", "log(size) + group"), ("interaction", "log(size) * group")]:
        model = fit_linear_model(M, aligned, formula, data)
        pairs, reference = model.compare_pairs("group", key=0), expected["pairwise"][name]
        assert list(map(":".join, zip(pairs.first, pairs.second, strict=True))) == reference["pair"]
        assert_allclose(pairs.distances, reference["d"], 1e-8)
        assert_allclose(model.compute_adjusted_means("group").points, reference["means"], 0, 1e-10)
    slopes = model.compare_pairs("log(size):group", key=0)
    assert_allclose(slopes.angles, expected["pairwise"]["slope_angles"]["angle"], 1e-8)
    coefficients = np.vstack([model.mean + model.coefficients[0], model.coefficients[1:]])
    assert_allclose(coefficients, expected["coefficients"]["value"], 0, 1e-10)
