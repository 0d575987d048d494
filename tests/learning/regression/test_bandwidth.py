import re

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import distance_logeuclid
from pyriemann.geometry.mean import mean_logeuclid

from geojax._core.backend import force_backend
from geojax.geometry import KendallShape, SPDLogEuclidean, Sphere
from geojax.learning import kernel_regression, select_kernel_bandwidth
from geojax.learning._regression import cross_validation
from tests.learning import real_data

rng = np.random.default_rng(0)
x = rng.uniform(size=40)
y = np.sin(5 * x) + rng.normal(0, 0.1, 40)
GRID = np.geomspace(0.01, 1, 12)


def select_bandwidth(*grid, X=x, y=y, **options):
    return select_kernel_bandwidth(None, X, y, *grid, **options)


def compute_literal_score(D, y, h, folds):
    errors = []
    for fold in np.unique(folds):
        is_held_out = folds == fold
        exponents = -0.5 * (D[is_held_out][:, ~is_held_out] / h) ** 2
        weights = np.exp(exponents - exponents.max(axis=1, keepdims=True))
        errors.append(
            np.mean((weights @ y[~is_held_out] / weights.sum(axis=1) - y[is_held_out]) ** 2)
        )
    return np.mean(errors)


def assign_folds(n, n_folds):
    folds = np.empty(n, int)
    folds[np.asarray(jax.random.permutation(jax.random.key(3), n))] = np.arange(n) % n_folds
    return folds


GROUPS = np.r_[np.arange(7), rng.integers(7, size=33)]


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ({}, lambda: np.arange(40)),
        ({"n_folds": 6, "key": 3}, lambda: assign_folds(40, 6)),
        ({"n_folds": 6}, lambda: np.arange(40) % 6),
        ({"groups": [f"s{g}" for g in GROUPS]}, lambda: GROUPS),
        ({"groups": GROUPS, "n_folds": 3, "key": 3}, lambda: assign_folds(7, 3)[GROUPS]),
    ],
)
def test_scores_equal_a_literal_cross_validation(options, folds):
    selection = select_bandwidth(GRID, **options)
    expected = [compute_literal_score(abs(x[:, None] - x), y, h, folds()) for h in GRID]
    assert_allclose(selection.scores, expected)
    assert type(selection.bandwidth) is float
    assert selection.bandwidth == selection.model.bandwidth == GRID[np.argmin(expected)]


def test_local_linear_scores_equal_refitting_without_each_row():
    options = {"degree": 1, "kernel": "epanechnikov"}
    errors = [
        kernel_regression(None, np.delete(x, i), np.delete(y, i), bandwidth=GRID[7], **options)
        .predict(x[i]) - y[i]
        for i in range(40)
    ]  # fmt: skip
    assert_allclose(select_bandwidth(GRID, **options).scores[7], np.mean(np.square(errors)))


def test_distances_cached_or_recomputed_give_the_same_scores(monkeypatch):
    points = Sphere(3).random_point(0, 600)
    D, response = np.arccos(np.clip(points @ points.T, -1, 1)), points[:, 0] ** 2
    expected = [compute_literal_score(D, response, h, np.arange(600) % 4) for h in (0.1, 0.3)]
    for limit in (600, 599):
        monkeypatch.setattr(cross_validation, "_MAX_CACHED_SAMPLES", limit)
        selection = select_kernel_bandwidth(Sphere(3), points, response, [0.1, 0.3], n_folds=4)
        assert_allclose(selection.scores, expected)


def test_no_n_by_n_array_is_formed_for_a_large_sample():
    def predict(X, y):
        return select_kernel_bandwidth(Sphere(3), X, y).model.predict(X)

    program = str(jax.make_jaxpr(predict)(np.ones((20_000, 3)), np.ones(20_000)))
    shapes = re.findall(r"(?:f32|i32|bool)\[([\d,]+)\]", program)
    assert 20_000 < max(np.prod(list(map(int, s.split(",")))) for s in shapes) < 20_000**2 / 100


def test_matrix_responses_are_scored_by_squared_distance():
    A = np.random.default_rng(2).normal(size=(40, 3, 6))
    S, weights = A @ A.mT, np.exp(-50 * (x[:, None] - x) ** 2) * (1 - np.eye(40))
    errors = [distance_logeuclid(mean_logeuclid(S, weights[i]), S[i]) ** 2 for i in range(40)]
    selection = select_bandwidth([0.1], y=S, response_space=SPDLogEuclidean(3))
    assert_allclose(selection.scores, np.mean(errors))


@given(st.integers(0, 2**32), st.sampled_from([1e-12, 1, 1e12]))
def test_the_search_is_as_good_as_a_dense_grid_in_any_units(seed, unit):
    noisy = np.sin(5 * x) + np.random.default_rng(seed).normal(0, 0.2, 40)
    dense = [select_bandwidth(GRID * shift, y=noisy).scores for shift in np.geomspace(1, 1.5, 8)]
    assert select_bandwidth(X=x * unit, y=noisy).scores.min() <= 1.001 * np.min(dense)


def test_the_search_handles_ties_and_labels():
    assert np.isfinite(select_bandwidth(X=np.round(x, 1)).scores).all()
    assert select_bandwidth(X=np.where(y > 0, "up", "down")).scores.min() < y.var() / 3


def test_the_edge_of_a_grid_is_reported_in_any_order():
    assert not select_bandwidth(GRID).at_edge
    assert select_bandwidth(np.roll(GRID * 30, 4)).at_edge
    assert select_bandwidth(GRID / 100).at_edge
    assert re.search("at_edge +True", repr(select_bandwidth(GRID / 100)))


def test_the_search_runs_under_jit(x64):
    traced = jax.jit(lambda X, y, key: select_bandwidth(X=X, y=y, n_folds=6, key=key))(x, y, 3)
    assert_allclose(traced.bandwidth, select_bandwidth(n_folds=6, key=3).bandwidth)


def test_float32_stays_float32():
    selection = select_bandwidth(X=x.astype("f"), y=y.astype("f"))
    assert {
        leaf.dtype.itemsize for leaf in (selection.scores, *jax.tree.leaves(selection.model))
    } == {4}
    assert_allclose(selection.bandwidth, select_bandwidth().bandwidth, rtol=0.05)


def test_leaf_shape_changes_along_the_vine(external):
    table, shapes = real_data.leaves(external)
    rows, M = table.species == "caerulea", KendallShape((15, 2))
    table, shapes = table[rows], shapes[rows]
    selection = select_bandwidth(
        [0.3, 3, 1000], X=table.node_from_base, y=shapes, response_space=M, groups=table.plant
    )
    assert selection.scores.min() < 0.95 * selection.scores[-1]
    path = selection.model.predict(table.node_from_base)
    assert M.squared_dist(path, shapes).mean() < selection.scores.min()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: select_bandwidth([0.1, -1]), r"bandwidths\[1\] must be positive"),
        (lambda: select_bandwidth([]), "Pass a list"),
        (lambda: select_bandwidth(n_folds=1), "n_folds must be at least 2"),
        (lambda: select_bandwidth(n_folds=8, groups=GROUPS), "only 7 groups"),
        (lambda: select_bandwidth(groups=[1] * 40), "two different labels"),
        (lambda: select_bandwidth(groups=[1, 2]), "groups has 2"),
        (lambda: select_bandwidth(groups=["a", None] * 20), r"groups\[1\] is missing"),
        (lambda: select_bandwidth(X=[1], y=[1]), "at least 2"),
        (lambda: select_bandwidth(X=0 * x), "All the samples of X are equal"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_columns_in_any_units_do_better_than_standardized_ones():
    generator = np.random.default_rng(0)
    age, volume = generator.uniform(20, 80, 150), generator.normal(1.5e6, 1.5e5, 150)
    response = np.sin(age / 10) + generator.normal(0, 0.2, 150)
    selection = select_bandwidth(X={"age": age, "volume": volume}, y=response)
    standardized = np.c_[age / age.std(), volume / volume.std()]
    assert selection.score < select_bandwidth(GRID, X=standardized, y=response).score
    scaled = np.c_[age, volume] / selection.bandwidth
    D = np.linalg.norm(scaled[:, None] - scaled, axis=2)
    assert_allclose(selection.score, compute_literal_score(D, response, 1, np.arange(150)))
    converted = select_bandwidth(X=np.c_[age * 365, volume * 1e-30], y=response)
    assert_allclose(converted.bandwidth, selection.bandwidth * [365, 1e-30], rtol=1e-6)
    assert list(selection.to_frame()) == ["bandwidth[age]", "bandwidth[volume]", "score"]


def test_constant_columns_and_responses_give_finite_bandwidths():
    selection = select_bandwidth(X=np.c_[x, 0 * x, 0 * x + 7])
    assert_allclose(selection.score, select_bandwidth().score, rtol=1e-3)
    assert np.isfinite(select_bandwidth(X=np.c_[x, y], y=0 * y).bandwidth).all()


@pytest.mark.parametrize(
    ("subject_count", "repeat_count", "jitter", "column_count"),
    [(60, 3, 1e-3, 1), (100, 2, 1e-4, 1), (40, 5, 0, 1), (12, 15, 1e-3, 1), (40, 3, 0.02, 3)],
)
def test_repeats_are_left_out_together(subject_count, repeat_count, jitter, column_count):
    generator, subjects = np.random.default_rng(0), np.arange(subject_count).repeat(repeat_count)
    X = generator.uniform(0, 6, (subject_count, column_count))[subjects]
    response = np.sin(X[:, 0]) + generator.normal(0, 0.3, subject_count)[subjects]
    X = X + generator.normal(0, jitter, X.shape)
    selection = select_bandwidth(X=X, y=response)
    assert selection.has_duplicates
    expected = select_bandwidth(X=X, y=response, groups=subjects)
    assert_allclose(selection.score, expected.score, rtol=0.15)
    assert select_bandwidth(X=X, y=response, groups=range(len(X))).score < expected.score / 10


def test_independent_rows_and_integer_codes_are_not_taken_for_repeats():
    assert not select_bandwidth().has_duplicates
    sites = np.arange(160) % 20
    for X in (sites, np.c_[sites, np.tile(x, 4) + np.sin(np.arange(160) ** 2)]):
        selection = select_bandwidth(X=X, y=np.sin(sites**2))
        assert not selection.has_duplicates
        assert selection.score < 0.01


@pytest.mark.parametrize(("unit", "dtype"), [(1e-20, "f"), (1e80, "d"), (1e-170, "d")])
def test_extreme_units_change_nothing(unit, dtype):
    selection = select_bandwidth(X=(x * unit).astype(dtype), y=(y * unit).astype(dtype))
    expected = select_bandwidth().model.predict(x)
    assert_allclose(selection.model.predict((x * unit).astype(dtype)) / unit, expected, atol=0.01)


def test_both_backends_give_the_same_bandwidths_for_columns():
    expected = select_bandwidth(X=np.c_[x, 100 * np.cos(40 * y)])
    with force_backend("jax"):
        compiled = select_bandwidth(X=np.c_[x, 100 * np.cos(40 * y)])
    assert_allclose(compiled.bandwidth, expected.bandwidth, rtol=1e-6)
