import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax.datasets import load_field_directions
from geojax.geometry import ChordalSphere, Euclidean, Precomputed, Sphere
from geojax.learning import (
    compare_dispersions,
    compare_distributions,
    compare_means,
    fit_linear_model,
    frechet_mean,
)
from tests.learning.regression.linear.r_values import R_VALUES, load_directions, load_shapes

COMPARISONS = [compare_means, compare_dispersions, compare_distributions]


def test_means_match_adonis2_and_the_linear_model():
    data, U, D = load_directions()
    result, expected = (
        compare_means(Precomputed(), D, data.a, key=0),
        R_VALUES["adonis2"]["one_way"],
    )
    assert_allclose([result.statistic, result.effect_size], [expected["f"][0], expected["r2"][0]])
    result = compare_means(Sphere(3), U, data.b, key=0)
    table = fit_linear_model(Sphere(3), U, "b", data).compute_anova(key=0)
    assert_allclose([result.statistic, result.pvalue], [table.statistics[0], table.pvalues[0]])


def test_dispersions_match_betadisper():
    (data, U, D), expected = load_directions(), R_VALUES["betadisper"]["centroid"]
    for result in (
        compare_dispersions(Precomputed(), D, data.a, key=0),
        compare_dispersions(Sphere(3), U, data.a, key=0, distance_based=True),
    ):
        assert_allclose(result.distances, expected["distances"], atol=1e-8)
        assert_allclose(result.dispersions, expected["group_means"], 1e-8)
        assert_allclose(result.statistic, expected["f"], 1e-8)
        assert_allclose(result.effect_size, expected["ss"][0] / sum(expected["ss"]), 1e-8)


@pytest.mark.parametrize("dimension", [2, 3])
def test_variances_match_morphol_disparity(dimension):
    data, _, aligned, expected = load_shapes(dimension)
    result = compare_dispersions(Euclidean(aligned.shape[1]), aligned, data.group, key=0)
    assert_allclose(result.variances, expected["disparity"]["about_group_means"]["variance"], 1e-8)


def test_dispersions_are_measured_from_frechet_means():
    (data, U, _), M = load_directions(), Sphere(3)
    result = compare_dispersions(M, U, data.a, key=0)
    expected = [frechet_mean(M, U[data.a == label]).variance for label in result.groups]
    assert_allclose(result.variances, expected)


def test_energy_statistics_match_r(each_backend):
    (data, U, D), expected = load_directions(), R_VALUES["energy"]
    result = compare_distributions(Precomputed(), D, data.a, key=0)
    assert_allclose(result.statistic, expected["eqdist_a"], 1e-8)
    disco = expected["disco_a"]
    assert_allclose(result.effect_size, disco["between"] / disco["total"], 1e-8)
    if each_backend == "numpy":
        for M, name, labels in [(Sphere(3), "b", data.b), (ChordalSphere(3), "a_chordal", data.a)]:
            statistic = compare_distributions(M, U, labels, key=0).statistic
            assert_allclose(statistic, expected[f"eqdist_{name}"], 1e-8)


def test_the_energy_pvalue_approaches_that_of_all_permutations():
    x, labels = np.random.default_rng(0).normal(size=10) + np.arange(10) / 5, np.arange(10) < 4
    exact = [
        scipy.stats.energy_distance(x[list(rows)], np.delete(x, rows))
        for rows in itertools.combinations(range(10), 4)
    ]
    result = compare_distributions(Euclidean(1), x, labels, key=0, n_resamples=19_999)
    assert_allclose(result.statistic, 2.4 * exact[0] ** 2)
    assert result.pvalue == pytest.approx(np.mean(np.array(exact) >= exact[0]), abs=0.01)


def test_dispersions_of_skewed_data_use_the_influence_of_the_centre():
    x, labels = np.random.default_rng(7).exponential(size=4000), np.arange(4000) % 2
    x[labels == 1] *= 1.06
    influences = []
    for group in (x[labels == 0], x[labels == 1]):
        errors = group - group.mean()
        influences.append(np.abs(errors) - np.sign(errors).mean() * errors)
    expected = scipy.stats.ttest_ind(*influences, equal_var=False).pvalue
    result = compare_dispersions(Euclidean(1), x, labels, key=0, n_resamples=3999)
    assert result.pvalue == pytest.approx(expected, abs=0.02)
    assert result.pvalue > 1.5 * scipy.stats.levene(x[::2], x[1::2], center="mean").pvalue


def test_each_comparison_sees_its_own_difference():
    rng, M, labels = np.random.default_rng(1), Sphere(5), np.repeat([0, 1], [15, 60])
    noise = rng.normal(0, 0.1, (75, 5))
    wider = M.project(np.eye(5)[0] + noise * (3 - 2 * labels[:, None]))
    shifted = M.project(np.eye(5)[labels] + noise)
    for X, expected in [(wider, [False, True, True]), (shifted, [True, False, True])]:
        assert [compare(M, X, labels, key=0).pvalue < 0.05 for compare in COMPARISONS] == expected


def test_chordal_means_do_not_move_with_spread():
    rng, labels = np.random.default_rng(2), np.arange(600) % 2
    X = Sphere(3).project(rng.normal([0, 0, 1], 0.1 + 0.4 * labels[:, None]))
    assert compare_means(ChordalSphere(3), X, labels, key=0).pvalue > 0.05
    assert compare_means(ChordalSphere(3), X, labels, key=0, distance_based=True).pvalue < 0.01


def test_axial_distributions_are_told_apart():
    rng, labels = np.random.default_rng(3), np.arange(120) % 2
    X = Sphere(3).project(rng.normal(size=(120, 3)) * np.where(labels[:, None], [9, 1, 1], 1))
    result = compare_distributions(Sphere(3), np.r_[X, -X], np.r_[labels, labels], key=0)
    assert abs(result.statistic) < 1e-6 and result.pvalue < 0.01


def test_opposite_means_differ_and_uniform_data_has_none():
    X = load_field_directions().directions[::3]
    assert compare_means(Sphere(3), X, X[:, 2] > 0, key=0).pvalue < 0.01
    with pytest.raises(ValueError, match="mean is not well defined"):
        compare_means(Sphere(3), Sphere(3).random_point(0, 80), np.arange(80) % 2, key=0)


@pytest.mark.parametrize("option", ["clusters", "strata"])
def test_pairing_reveals_a_small_consistent_change(option):
    rng, subject, visit = np.random.default_rng(4), np.arange(40) // 2, np.arange(40) % 2
    base = rng.normal(size=(20, 2))[subject] + rng.normal(0, 0.05, (40, 2))
    for compare, X in zip(
        COMPARISONS,
        [
            base + 0.2 * visit[:, None],
            base * (1 + 0.2 * visit[:, None]),
            base + 0.2 * visit[:, None],
        ],
        strict=True,
    ):
        assert compare(Euclidean(2), X, visit, key=0).pvalue > 0.2
        assert compare(Euclidean(2), X, visit, key=0, **{option: subject}).pvalue < 0.01


@pytest.mark.parametrize("compare", COMPARISONS)
def test_a_shift_between_strata_is_no_difference_of_groups(compare):
    rng, site = np.random.default_rng(5), np.arange(160) // 80
    labels = np.r_[np.arange(80) < 40, np.arange(80) < 5]
    X = rng.normal(size=(160, 2)) + 8 * site[:, None]
    assert compare(Euclidean(2), X, labels, key=0).pvalue < 0.01
    assert compare(Euclidean(2), X, labels, key=0, strata=site).pvalue > 0.05


@given(st.integers(0, 10**6), st.sampled_from(COMPARISONS), st.booleans())
def test_results_ignore_row_order_and_representation(seed, compare, clustered):
    rng, M = np.random.default_rng(seed), Euclidean(3)
    X, labels, order = rng.normal(size=(36, 3)), np.arange(36) // 12, rng.permutation(36)
    clusters = np.arange(36) // (3 if clustered else 1)
    first, second = (
        compare(space, x, labels[rows], key=1, clusters=clusters[rows] if clustered else None)
        for space, x, rows in [
            (M, X, slice(None)),
            (Precomputed(), M.pairwise_dist(X[order]), order),
        ]
    )
    assert_allclose(second.statistic, first.statistic)
    assert second.pvalue == first.pvalue


@pytest.mark.parametrize("compare", COMPARISONS)
def test_results_print_convert_and_pickle(compare):
    data, U, _ = load_directions()
    labels = pd.Series(pd.Categorical(data.a, ["a3", "a1", "unused", "a2"]))
    result = pickle.loads(pickle.dumps(compare(Sphere(3), U, labels, key=0)))
    assert result.groups == ("a3", "a1", "a2") and result.sizes.tolist() == [20, 12, 16]
    assert f"{result.pvalue:.4g}" in repr(result)
    assert result.to_frame().statistic.tolist() == [result.statistic]


@pytest.mark.parametrize("compare", COMPARISONS)
def test_bad_arguments_are_named(compare):
    X, rows = np.random.default_rng(6).normal(size=(24, 2)), np.arange(24)
    for points, labels, options, message in [
        (X, rows * 0, {}, "at least two groups"),
        (X, rows == 0, {}, "group True of labels has 1"),
        (X, rows < 3, {"clusters": rows // 3}, "clusters, but group True"),
        (X, rows[1:], {}, "Unequal numbers"),
        (X, np.where(rows == 2, np.nan, rows % 2), {}, r"labels\[2\]"),
        (X, rows < 12, {"strata": rows // 4}, "does not vary within strata"),
        (0 * X + 0.1, rows % 2, {}, "the same point|constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(Euclidean(2), points, labels, key=0, **options)
