import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax._core.random import as_key
from geojax.geometry import Euclidean, Precomputed, Sphere
from geojax.learning import fit_linear_model
from geojax.learning._regression.linear import inner_products
from geojax.learning._regression.linear.inner_products import InnerProducts
from geojax.learning._regression.linear.tangent import compute_tangent_sample
from geojax.learning._regression.linear.wild_bootstrap import WildBootstrap, resample_nested_test
from geojax.learning._resampling.schemes import draw_signs

KEY = as_key(0)


def compute_projection(columns):
    return columns @ np.linalg.pinv(columns)


def compute_literal_statistic(Y, reduced, full, units):
    """Return the sum of squares over its CR2 variance, from n × n matrices."""
    residual = np.eye(len(Y)) - compute_projection(full)
    term = compute_projection(full) - compute_projection(reduced)
    variance = 0
    for unit in np.unique(units):
        block = np.ix_(units == unit, units == unit)
        values, vectors = np.linalg.eigh(residual[block])
        root = vectors * np.where(values > 1e-9, values, np.inf) ** -0.5 @ vectors.T
        adjusted = root @ (residual @ Y)[units == unit]
        variance += np.trace(adjusted.T @ term[block] @ adjusted)
    return np.sum((term @ Y) ** 2) / variance


@pytest.mark.parametrize("path", ["features", "coordinates", "matrix"])
@pytest.mark.parametrize(
    ("layout", "each_backend"),
    [(name, "numpy") for name in ("rows", "clusters", "pairs", "sites", "mixed strata", "both")]
    + [("clusters", "jax")],
    indirect=["each_backend"],
)
def test_resamples_equal_a_literal_refit(path, layout, each_backend, monkeypatch):
    monkeypatch.setattr(inner_products, "_DENSE_ROWS_PER_FEATURE", 100 * (path != "features"))
    monkeypatch.setattr(inner_products, "_MIN_STRIP_ROWS", 32)
    monkeypatch.setattr(inner_products, "_MAX_TILE_ELEMENTS", 64)
    rng, n = np.random.default_rng(1), 72
    rows, X = np.arange(n), np.c_[np.ones(n), rng.normal(size=(n, 4))]
    Y = rng.normal(size=(n, 3)) * (1 + X[:, 1:2] ** 2)
    Y -= Y.mean(axis=0)
    clusters = {"clusters": rng.integers(0, 14, n), "both": rows // 3}.get(layout)
    strata = {
        "pairs": rows // 2,
        "sites": rows % 3,
        "mixed strata": np.minimum(rows // 2, 12),
        "both": rows // 24,
    }.get(layout)
    responses = InnerProducts.from_matrix(Y @ Y.T) if path == "matrix" else None
    responses = InnerProducts.from_coordinates(Y) if responses is None else responses
    test = WildBootstrap(responses, X, KEY, 19, clusters=clusters, strata=strata)
    is_added = np.arange(5) >= 3
    hypothesis = test.find_nested_hypothesis(is_added, ~is_added, "x")
    statistic, null, pvalue = test.resample(hypothesis, "x")

    blocks = np.zeros((n, 0)) if strata is None else np.eye(strata.max() + 1)[strata]
    reduced, full, units = np.c_[blocks, X[:, :3]], np.c_[blocks, X], test.flips.units
    assert len(set(units)) == {"clusters": 14, "pairs": 36, "mixed strata": 60, "both": 24}.get(
        layout, n
    )
    residuals = Y - compute_projection(reduced) @ Y
    expected = [
        compute_literal_statistic(signs[:, None] * residuals, reduced, full, units)
        for signs in draw_signs(KEY, units, 20, float).T[1:]
    ]
    assert_allclose(statistic, compute_literal_statistic(Y, reduced, full, units), 1e-9)
    assert_allclose(null, expected, 1e-8)
    assert pvalue >= (1 + np.sum(null >= statistic)) / 20
    assert test.compute_pvalue(hypothesis, "x") == pvalue


def test_one_number_gives_the_squared_hc2_t_statistic():
    rng = np.random.default_rng(2)
    X, y = np.c_[np.ones(40), rng.normal(size=(40, 2))], rng.normal(size=40)
    statistic = resample_nested_test(y[:, None], X[:, :2], X[:, 2:], KEY, 9)[0]
    assert_allclose(statistic, sm.OLS(y, X).fit(cov_type="HC2").tvalues[2] ** 2)


def test_a_tiny_group_gets_no_smaller_pvalue_than_from_welch():
    rng = np.random.default_rng(3)
    small, large = np.array([2.0, 5.0, 9.0]), rng.normal(0, 0.1, 30)
    indicator = np.repeat([1.0, 0.0], [3, 30])[:, None]
    y = np.r_[small, large][:, None]
    statistic, null, pvalue = resample_nested_test(y, np.ones((33, 1)), indicator, KEY, 999)
    assert np.mean(null >= statistic) < 0.01
    assert pvalue == pytest.approx(
        scipy.stats.ttest_ind(small, large, equal_var=False)[1], abs=0.02
    )


@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.sampled_from([1e-80, 1.0, 1e80]))
def test_pvalues_ignore_row_order_unit_basis_and_representation(seed, clustered, blocked, unit):
    rng, n = np.random.default_rng(seed), 36
    Y, order = rng.normal(size=(n, 3)), rng.permutation(n)
    data = {"x": rng.normal(size=n), "g": np.tile(list("abc"), 12)}
    data |= {"subject": np.arange(n) // 3, "site": np.arange(n) // 12}
    options = {"clusters": "subject" if clustered else None, "strata": "site" if blocked else None}
    changed = unit * (Y @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 5)[order]
    reordered = {name: column[order] for name, column in data.items()}
    first, *others = (
        fit_linear_model(M, X, "x + g", table, **options).compute_anova(key=1, n_resamples=99)
        for M, X, table in [
            (Euclidean(3), Y, data),
            (Euclidean(3), changed, reordered),
            (Precomputed(), Euclidean(3).pairwise_dist(changed), reordered),
        ]
    )
    for other in others:
        assert_allclose(other.pvalues, first.pvalues)
        assert_allclose(other.statistics, first.statistics, 1e-8)


def test_the_variance_allows_for_the_estimated_base_point():
    rng, M, is_wide = np.random.default_rng(9), Sphere(40), np.arange(60) < 30
    columns, is_added = np.c_[np.ones(60), is_wide], np.array([False, True])
    statistics = []
    for _ in range(40):
        vectors = rng.normal(size=(60, 40)) * np.where(is_wide, 0.14, 0.03)[:, None]
        vectors[:, 0] = 0
        sample = compute_tangent_sample(M, M.exp(np.eye(40)[0], vectors))
        responses = InnerProducts.from_coordinates(sample.coordinates)
        for traces in (sample.hessian_traces, None):
            test = WildBootstrap(responses, columns, KEY, 1, hessian_traces=traces)
            hypothesis = test.find_nested_hypothesis(is_added, ~is_added, "x")
            statistics.append(test.resample(hypothesis, "x")[0])
    corrected, uncorrected = np.reshape(statistics, (-1, 2)).mean(axis=0)
    assert corrected == pytest.approx(1, abs=0.1) and uncorrected > 1.15


def test_copies_of_a_row_add_no_evidence():
    rng = np.random.default_rng(4)
    Y, x, copies = rng.normal(size=(20, 1)), rng.normal(size=20), np.arange(20).repeat(5)
    single = fit_linear_model(Euclidean(1), Y, "x", {"x": x})
    copied = fit_linear_model(Euclidean(1), Y[copies], "x", {"x": x[copies]}, clusters=copies)
    assert_allclose(copied.compute_anova(key=0).pvalues, single.compute_anova(key=0).pvalues)


def test_strata_remove_a_confounder_and_keep_the_sums_of_squares():
    rng, site = np.random.default_rng(5), np.arange(90) % 3
    data = {"x": site + rng.normal(0, 0.5, 90), "site": site}
    Y = 3.0 * site[:, None] + rng.normal(size=(90, 2))
    plain, blocked = (
        fit_linear_model(Euclidean(2), Y, "x", data, strata=strata).compute_anova(key=0)
        for strata in (None, "site")
    )
    assert plain.pvalues[0] == 0.001 and blocked.pvalues[0] > 0.05
    assert_allclose(blocked.sums_of_squares, plain.sums_of_squares)


def test_a_term_within_clusters_ignores_the_variation_between_them():
    rng, subject, visit = np.random.default_rng(8), np.arange(24) // 2, np.arange(24) % 2
    Y = rng.normal(size=(24, 40)) + 0.3 * visit[:, None]
    varied = Y + 30 * np.outer(rng.normal(size=12)[subject], rng.normal(size=40))
    for X in (Y, varied):
        model = fit_linear_model(Euclidean(40), X, "visit", {"visit": visit}, clusters=subject)
        assert model.compute_anova(key=0).pvalues[0] < 0.05


def test_untestable_terms_are_named():
    rng, subject = np.random.default_rng(6), np.arange(40) // 2
    data = {"subject": subject, "arm": subject < 10, "time": np.arange(40) % 2}
    Y, M = rng.normal(size=(40, 2)), Euclidean(2)
    model = fit_linear_model(M, Y, "arm * time", data, strata="subject")
    with pytest.raises(ValueError, match="arm does not vary within strata"):
        model.compute_anova(key=0)
    with pytest.raises(ValueError, match="False and True does not vary within strata"):
        model.compare_pairs("arm", key=0)
    assert model.compute_anova(key=0, terms=["time", "arm:time"]).terms == ("time", "arm:time")
    model = fit_linear_model(M, Y, "C(subject) + time", data, clusters="subject")
    with pytest.raises(ValueError, match=r"C\(subject\) cannot be tested"):
        model.compute_anova(key=0)
    with pytest.raises(ValueError, match="single samples"):
        fit_linear_model(M, Y, "g", {"g": np.arange(40) == 0}).compute_anova(key=0)


def test_an_exact_fit_has_no_nan():
    data = {"x": np.arange(20.0), "z": np.random.default_rng(7).normal(size=20)}
    for distance_based in (False, True):
        model = fit_linear_model(
            Euclidean(1), 2 * data["x"], "x + z", data, distance_based=distance_based
        )
        table = model.compute_anova(key=0)
        assert table.statistics.tolist() == [np.inf, 0]
        assert table.pvalues.tolist() == [0.001, 1]
