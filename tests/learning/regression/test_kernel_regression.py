import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.geometry.distance import pairwise_distance
from pyriemann.geometry.mean import mean_logeuclid, mean_riemann
from statsmodels.nonparametric.kernel_regression import KernelReg

from geojax.geometry import Discrete, Precomputed, SPDAffineInvariant, SPDLogEuclidean, Sphere
from geojax.learning import kernel_regression
from tests.learning import real_data

rng = np.random.default_rng(0)
x, grid = rng.uniform(size=40), np.linspace(0, 1, 8)
y = np.sin(5 * x) + rng.normal(0, 0.1, 40)
X, Q = rng.uniform(size=(40, 2)) * [1, 100], rng.uniform(size=(8, 2)) * [1, 100]


def fit_model(X=x, y=y, M=None, bandwidth=0.1, **options):
    return kernel_regression(M, X, y, bandwidth=bandwidth, **options)


def normalize_rows(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("X", "Q", "h"), [(x, grid, [0.1]), (X, Q, [0.2, 30])], ids=["1", "2"])
def test_it_agrees_with_statsmodels(X, Q, h, degree):
    peer = KernelReg(y, X, "c" * len(h), reg_type=("lc", "ll")[degree], bw=h).fit(Q)[0]
    assert_allclose(fit_model(X, bandwidth=h, degree=degree).predict(Q), peer, atol=1e-11)


def test_the_compact_kernel_with_vector_responses():
    Y = np.column_stack([y, x])
    weights = np.maximum(1 - ((grid[:, None] - x) / 0.2) ** 2, 0)
    predicted = fit_model(y=Y, bandwidth=0.2, kernel="epanechnikov").predict(grid)
    assert_allclose(predicted, normalize_rows(weights) @ Y)


def test_many_blocks_and_tiles_equal_the_plain_formula():
    x, y, queries = *np.random.default_rng(1).normal(size=(2, 1031)), np.linspace(-2, 2, 300)
    expected = normalize_rows(np.exp(-0.5 * ((queries[:, None] - x) / 0.1) ** 2)) @ y
    assert_allclose(fit_model(x, y).predict(queries), expected, atol=1e-13)
    assert_allclose(jax.jit(fit_model(x, y).predict)(queries), expected, atol=1e-5)


@given(st.floats(0.1, 1e3), st.floats(-1e6, 1e6), st.sampled_from([1e-12, 1, 1e12]))
def test_local_linear_reproduces_a_line_in_any_units(h, offset, unit):
    model = fit_model((x + offset) * unit, 2 * x - 1, bandwidth=h * unit, degree=1)
    assert_allclose(model.predict((grid + offset) * unit), 2 * grid - 1, atol=1e-8)


def test_local_linear_handles_ties_and_redundant_columns():
    expected = fit_model(degree=1).predict(grid)
    for column, query, h in [(0 * x + 3, 0 * grid + 3, 0.1), (x, grid, 0.1 * 2**0.5)]:
        model = fit_model(np.column_stack([x, column]), bandwidth=h, degree=1)
        assert_allclose(model.predict(np.column_stack([grid, query])), expected, atol=1e-6)
    assert_allclose(fit_model(0 * x + 0.3, degree=1).predict(grid), y.mean())


def test_local_linear_does_not_extrapolate_from_two_nearly_tied_points():
    tied = np.r_[0.5, 0.5 + 1e-7, x[2:] + 5]
    assert_allclose(fit_model(tied, degree=1).predict(0.4 + grid / 50), y[:2].mean(), atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "degree"), [("gaussian", 0), ("gaussian", 1), ("epanechnikov", 1)]
)
def test_a_far_query_gives_the_nearest_response(kernel, degree):
    far = np.array([-1e9, -1e6, -1e3, -100, 100, 1e3, 1e6, 1e9])
    expected = np.where(far < 0, y[x.argmin()], y[x.argmax()])
    assert_allclose(fit_model(kernel=kernel, degree=degree).predict(far), expected)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("columns", [1, 3])
def test_a_vanishing_bandwidth_gives_the_nearest_response(kernel, columns):
    X, Q = np.split(np.random.default_rng(3).normal(size=(296, columns)), [40])
    nearest = y[np.linalg.norm(Q[:, None] - X, axis=2).argmin(axis=1)]
    assert_allclose(fit_model(X, bandwidth=1e-200, kernel=kernel).predict(Q), nearest)


def test_matrix_predictors_and_their_precomputed_distances():
    table, tensors = real_data.tensors()
    D, depth = pairwise_distance(tensors), table.depth_m
    expected = normalize_rows(np.exp(-0.5 * (D[:8] / 0.005) ** 2)) @ depth
    model = fit_model(tensors, depth, SPDAffineInvariant(3), 0.005)
    assert_allclose(model.predict(tensors[:8]), expected, rtol=1e-9)
    assert_allclose(fit_model(D, depth, Precomputed(), 0.005).predict(D[:8]), expected)


@pytest.mark.parametrize("labels", [["b", "c"], [7, 30], [False, True]])
def test_labels_keep_their_meaning_in_any_query(labels):
    model = fit_model(np.where(x > 0.5, *labels), M=Discrete())
    assert_allclose(model.predict(labels), [y[x > 0.5].mean(), y[x <= 0.5].mean()])
    assert_allclose(model.predict([labels[1]] * 2), y[x <= 0.5].mean())


def test_an_unseen_label_is_equally_far_from_all():
    assert_allclose(fit_model(np.where(x > 0.5, "b", "c")).predict(["a", "z"]), y.mean())


@pytest.mark.parametrize(
    ("space", "mean"),
    [(SPDLogEuclidean(3), mean_logeuclid), (SPDAffineInvariant(3), mean_riemann)],
    ids=["log", "affine"],
)
def test_matrix_responses_agree_with_pyriemann(space, mean):
    A = np.random.default_rng(2).normal(size=(40, 3, 6))
    predicted = fit_model(y=A @ A.mT, response_space=space).predict(grid)
    for point, weights in zip(predicted, np.exp(-50 * (grid[:, None] - x) ** 2), strict=True):
        assert_allclose(point, mean(A @ A.mT, sample_weight=weights), atol=1e-6)


def test_local_frechet_regression_has_no_bias_at_the_ends_of_an_arc():
    def generate_arc(t):
        return np.column_stack([np.cos(t), 0.6 * np.sin(t), 0.8 * np.sin(t)])

    model = fit_model(y=generate_arc(x), response_space=Sphere(3), degree=1)
    assert_allclose(model.predict(grid), generate_arc(grid), atol=1e-9)


def test_prediction_is_differentiable_in_queries_and_bandwidth(x64):
    def sum_predictions(shift, h):
        return fit_model(bandwidth=h, degree=1).predict(x[:8] + shift).sum()

    numeric = [
        sum_predictions(1e-6, 0.1) - sum_predictions(-1e-6, 0.1),
        sum_predictions(0, 0.100001) - sum_predictions(0, 0.099999),
    ]
    assert_allclose(
        jax.jit(jax.grad(sum_predictions, (0, 1)))(0.0, 0.1), np.array(numeric) / 2e-6, rtol=1e-6
    )


def test_shapes_and_dtypes_follow_the_input():
    assert fit_model().predict(0.5).shape == ()
    assert fit_model().predict([]).shape == (0,)
    assert fit_model(y=y[:, None]).predict(grid.reshape(2, 4, 1)).shape == (2, 4, 1)
    assert fit_model(x.astype("f"), y.astype("f")).predict(grid.astype("f")).dtype == np.float32


def test_frames_are_matched_by_column_name():
    model = fit_model(pd.DataFrame(X, columns=["a", "b"]), bandwidth=[0.2, 30])
    assert_allclose(model.predict(pl.DataFrame({"b": Q[:, 1], "a": Q[:, 0]})), model.predict(Q))
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict({"a": grid})


def test_the_model_owns_its_data():
    inputs = x.copy(), y.copy(), np.array(0.1)
    model = fit_model(*inputs[:2], bandwidth=inputs[2])
    for array in inputs:
        array += 1
    assert_allclose(model.predict(grid), fit_model().predict(grid))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fit_model(bandwidth=0), ValueError, "bandwidth must be positive"),
        (lambda: fit_model(bandwidth=[1, 2]), ValueError, "one per column"),
        (lambda: fit_model(y=y[1:]), ValueError, "X has 40, y has 39"),
        (lambda: fit_model(y=np.where(x == x[5], np.nan, y)), ValueError, r"y\[5\]"),
        (lambda: fit_model(y=pd.Categorical([1, 2] * 20)), TypeError, "y holds categories"),
        (lambda: fit_model(y=np.ones((40, 2, 2))), ValueError, "Pass response_space"),
        (
            lambda: fit_model(response_space=Discrete()),
            TypeError,
            "response_space must be a Manifold",
        ),
        (lambda: fit_model(y=X, response_space=Sphere(2)), ValueError, r"y\[0\].*length"),
        (lambda: fit_model(kernel="box"), ValueError, "kernel must be one of"),
        (lambda: fit_model(degree=2), ValueError, "degree must be 0"),
        (lambda: fit_model(x > 0.5, degree=1), ValueError, "needs numeric predictors"),
        (lambda: fit_model().predict([0, np.inf]), ValueError, r"X\[1\]"),
        (lambda: fit_model().predict(Q), ValueError, r"X has shape \(8, 2\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_predictions_that_cannot_fit_are_refused():
    with pytest.raises(MemoryError, match="Predict a part"):
        fit_model(x[:2], np.zeros((2, 10**6))).predict(np.zeros(10**6))
