"""The residual method, against formulas that are written out with dense matrices."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, fractional_matrix_power
from scipy.spatial.distance import pdist
from scipy.stats import chi2, ttest_1samp

from geojax.geometry import Discrete, Euclidean, Precomputed, SPDLogEuclidean
from geojax.learning.dependence._conditioning.design import Projection
from geojax.learning.dependence._conditioning.regressor_design import arrange_rows
from geojax.learning.dependence._statistics.residual_coordinates import embed_sample
from geojax.learning.dependence._statistics.residual_fit import fit_residuals
from geojax.learning.dependence._statistics.residual_forms import (
    build_forms,
    convert_from_score,
    convert_to_scores,
    merge_clusters,
)

from .test_conditional import assert_same_test, draw_data, run_test

RUNS = (6, 1), (5, 3), (3, 9)
SIZES = [size for count, size in RUNS for _ in range(count)]


def build_residual_maker(columns):
    return np.eye(len(columns)) - columns @ np.linalg.pinv(columns)


def fit_pair(x, y, z, labels=(), clusters=None, **options):
    rows = arrange_rows(
        z.reshape(len(z), z.size // len(z)), list(labels), np.arange(len(z)), clusters
    )
    samples = [v[rows.order, None] for v in (x, y)]
    return fit_residuals(samples, rows.numeric, rows.categories, rows.layout, **options)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**16), st.integers(0, 6), st.integers(1, 12))
def test_a_projection_is_least_squares_on_levels_and_collinear_columns(seed, width, level_count):
    rng = np.random.default_rng(seed)
    columns, values = rng.normal(size=(48, width)), rng.normal(size=(48, 3))
    levels = rng.integers(level_count, size=48)
    projection = Projection(columns[:, :0], levels if level_count > 1 else None)
    projection = projection.extend(np.hstack([columns, 1e6 * columns[:, :2], 0 * values]))
    Q = build_residual_maker(np.hstack([columns, np.eye(level_count)[levels]]))
    assert_allclose(projection.project_out(values), Q @ values, atol=1e-9)
    assert_allclose(projection.compute_leverages(), 1 - np.diag(Q), atol=1e-9)
    coefficients = projection.compute_coefficients(values)
    assert_allclose(coefficients.T @ coefficients, values.T @ (values - Q @ values), atol=1e-9)


def test_the_quadratic_forms_written_out():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(48, 3)), rng.random((2, 1, 48))
    Q = build_residual_maker(np.column_stack([np.ones(48), columns]))
    a, b = Q @ rng.normal(size=(48, 2)), Q @ rng.normal(size=(48, 3))
    same = block_diag(*(np.ones((size, size)) for size in SIZES))
    corrected = fractional_matrix_power(Q * same, -0.5) @ b
    projection = Projection(columns[:, :0]).extend(columns)
    assert_allclose(projection.correct_leverage(b, RUNS), corrected, atol=1e-9)

    signs = rng.choice([-1, 1], (20, len(SIZES)))
    values = build_forms(a, b, corrected, projection, RUNS, weights).resample(signs)
    membership = np.repeat(np.eye(len(SIZES)), SIZES, axis=0)
    for k, w in enumerate(weights[:, 0]):
        left = Q @ (w[:, None] * a)
        form = membership.T @ ((left @ left.T) * (corrected @ corrected.T)) @ membership
        observed = np.sum((left.T @ b) ** 2) - np.trace(form)
        np.fill_diagonal(form, 0)
        expected = [observed, *(s @ form @ s for s in signs)] / np.sqrt(2 * np.sum(form**2))
        assert_allclose(values[:, k], expected, atol=1e-9)


def test_all_sign_patterns_have_mean_zero_and_variance_one():
    a, b = np.random.default_rng(0).normal(size=(2, 10, 4))
    signs = np.array(list(itertools.product([-1, 1], repeat=10)))
    null = build_forms(a, b, b, Projection(a[:, :0]), ((10, 1),)).resample(signs)[1:]
    assert_allclose([null.mean(), null.var()], [0, 1], atol=1e-12)


@pytest.mark.parametrize("df", [1.0, 6.0, 80.0])
def test_scores_are_near_minus_the_log_of_the_chi_squared_tail(df):
    pvalues = np.array([0.2, 0.05, 0.01, 0.001])
    values = (chi2.isf(pvalues, df) - df) / (2 * df) ** 0.5
    scores = convert_to_scores(values, df)
    assert_allclose(scores, -np.log(2 * pvalues), rtol=0.05)
    assert_allclose(convert_from_score(scores, df), values)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(1, 300), st.integers(1, 3000), min_size=1, max_size=8))
def test_merging_never_splits_a_cluster(counts):
    runs = tuple((count, size) for size, count in sorted(counts.items()))

    def list_ends(runs):
        return np.cumsum(np.repeat([size for _, size in runs], [count for count, _ in runs]))

    ends = list_ends(merge_clusters(runs))
    assert ends[-1] == list_ends(runs)[-1]
    assert np.isin(ends, list_ends(runs)).all()
    assert len(ends) <= 512 + len(runs)


def test_coordinates_keep_euclidean_distances():
    rng, space = np.random.default_rng(0), SPDLogEuclidean(3)
    points, wide, matrices = (
        rng.normal(size=(90, 5)),
        rng.normal(size=(90, 400)),
        space.random_point(0, 90),
    )
    labels, upper = rng.integers(4, size=90), np.triu_indices(90, 1)
    for sample, expected in [
        ((Euclidean(400), wide), pdist(wide)),
        ((Precomputed(), Euclidean(5).pairwise_dist(points)), pdist(points)),
        ((space, matrices), space.pairwise_dist(matrices)[upper]),
        ((Discrete(), labels), pdist(labels[:, None], "hamming")),
    ]:
        actual = pdist(embed_sample(*sample, np.arange(90)))
        assert_allclose(actual / actual.max(), expected / expected.max(), atol=1e-5)


@pytest.mark.parametrize(
    "trend",
    [
        lambda z: np.sin(4 * z[:, 0]),
        lambda z: 1.0 * (z[:, 0] > 0.3),
        lambda z: z[:, 0] * z[:, 1],
        lambda z: np.tanh(z.sum(axis=1)),
        lambda z: np.maximum(z[:, 0], z[:, 1]),
    ],
)
def test_selection_removes_a_shared_trend(trend):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 3))
    x, y = trend(z) + rng.normal(0, 0.3, (2, 600))
    remainder = fit_pair(x, y, z).projection.project_out(trend(z)[:, None])
    assert (remainder**2).sum() < 0.3**2 * 600**0.5  # a bias under one standard error


def test_basis_size_limits_the_selection():
    x, y, z = draw_data()
    x, y = x + 5 * np.sin(6 * z), y + 5 * np.sin(6 * z)
    widths = [fit_pair(x, y, z, basis_size=k).projection.basis.shape[1] for k in (0, 4, None)]
    assert widths[:2] == [1, 5]
    assert widths[2] > 10


@pytest.mark.parametrize("site_count", [8, 30, 100])
def test_numeric_category_codes_get_their_own_means(site_count):
    rng = np.random.default_rng(0)
    site = rng.integers(site_count, size=300)
    offsets = rng.normal(size=site_count)[site]
    x, y = offsets + rng.normal(size=(2, 300))
    projection = fit_pair(x, y, np.column_stack([rng.normal(size=300), 0.5 + site])).projection
    assert_allclose(projection.project_out(offsets[:, None]), 0, atol=1e-6)


def test_age_in_years_usually_gets_no_indicators():
    ranks = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        age = rng.integers(55, 91, 200).astype(float)
        x, y = age / 10 + rng.normal(size=(2, 200))
        ranks.append(fit_pair(x, y, age).projection.compute_leverages().sum())
    assert np.mean(np.array(ranks) > 20) < 0.4


def test_a_covariate_of_the_subject_does_not_absorb_the_subjects():
    rng, subject = np.random.default_rng(0), np.arange(240) // 6
    age, level = rng.normal(size=(2, 40))[:, subject]
    x = age + level + rng.normal(0, 0.3, 240)
    assert run_test(x, level > 0, age, clusters=subject).pvalue == 0.01


def test_the_subject_code_in_z_absorbs_the_subjects():
    rng, subject = np.random.default_rng(0), 100 + np.arange(160) // 2
    x, y = rng.normal(0, 2, 180)[subject] + rng.normal(size=(2, 160))
    z = np.column_stack([rng.normal(size=160), subject])
    assert run_test(x, y, z[:, 0], clusters=subject).pvalue == 0.01
    assert run_test(x, y, z, clusters=subject).pvalue > 0.05


def test_rare_events_that_never_coincide_are_not_dependent():
    z = np.random.default_rng(0).normal(size=300)
    x, y = np.arange(300) < 14, np.arange(300) >= 286
    assert ttest_1samp((x - x.mean()) * (y - y.mean()), 0).pvalue < 0.05
    assert run_test(x, y, z).pvalue > 0.1


@pytest.mark.parametrize(
    "link",
    [
        lambda e, z: 0.5 * e,
        lambda e, z: -0.5 * e,
        lambda e, z: 0.7 * e**2,
        lambda e, z: 0.7 * e * z[:, 1],
        lambda e, z: e * np.cos(3 * z[:, 1]),
        lambda e, z: e * np.sign(z[:, 0] * z[:, 1]),
    ],
)
def test_each_kind_of_dependence_is_found(link):
    rng = np.random.default_rng(0)
    z, (x, y) = rng.normal(size=(300, 2)), rng.normal(size=(2, 300))
    assert run_test(z[:, 0] + x, z[:, 0] + y + link(x, z), z, at=()).pvalue == 0.01


def test_the_approximate_pvalue_agrees_with_many_resamples():
    data = draw_data(n=60, effect=0.55, seed=3)
    expected = run_test(*data, at=(), n_resamples=20_000).pvalue
    assert expected < 0.01
    assert_allclose(run_test(*data, at=()).approximate_pvalue, expected, rtol=0.5)


def test_many_rows_and_subjects_take_linear_memory():
    rng, subject = np.random.default_rng(0), np.arange(20_000) // 4
    z = rng.normal(size=20_000)
    x, y = np.sin(2 * z) + rng.normal(size=5000)[subject] + rng.normal(size=(2, 20_000))
    options = {"clusters": subject, "at": ()}
    assert run_test(x, y, z, **options).pvalue == 0.01
    test = run_test(x, y, {"z": z, "subject": subject.astype(str)}, **options)
    assert test.pvalue > 0.05
    assert test.rank == 7


def test_jit_and_vmap_give_the_eager_result(x64):
    rng = np.random.default_rng(0)
    subject, site = np.arange(60) % 25, np.arange(60) % 3 == 0
    x, y, age = draw_data(n=60)
    code = rng.integers(8, size=60)

    def run_traced(x, age, key):
        z = {"age": age, "code": code, "site": site}
        options = {"method": "residual", "basis_size": 8, "clusters": subject}
        return run_test(x, y + np.sin(3 * code), z, key=key, along="age", at=[0.0], **options)

    samples = np.stack([x + 3 * age**2, np.where(np.arange(60) == 5, np.nan, x), 0 * x])
    batch = jax.jit(jax.vmap(run_traced, (0, None, 0)))(samples, age, np.arange(3))
    actual, expected = jax.tree.map(lambda v: v[0], batch), run_traced(samples[0], age, 0)
    assert_same_test(actual, expected)
    assert_allclose(actual.effect_size, expected.effect_size, atol=1e-8)
    assert np.isnan(batch.pvalue[1:]).all()
    assert np.isnan(batch.adjusted_pvalues[1:]).all()
