import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geojax._core.backend import force_backend
from geojax.morphometrics import _pls, fit_two_block_pls
from tests.morphometrics.data import DIRECTORY, load_json, load_landmarks


def compute_first_correlation(X, Y):
    X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    U, _, Vt = np.linalg.svd(X.T @ Y)
    return np.corrcoef(X @ U[:, 0], Y @ Vt[0])[0, 1]


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("alignment", ["joint_alignment", "separate_alignments"])
def test_matches_geomorph(dimension, alignment, monkeypatch):
    expected, is_joint = load_json(f"pls{dimension}d")[alignment], alignment == "joint_alignment"
    landmarks = load_landmarks(f"shapes{dimension}d" + "_aligned" * is_joint, dimension, 1)
    X, Y = (x.reshape(len(x), -1) if is_joint else x for x in np.split(landmarks, 2, axis=1))
    permutations = np.loadtxt(DIRECTORY / "shapes_permutations.csv", int, delimiter=",")
    permutations = permutations.argsort(axis=1)  # geomorph permutes X, and here it is Y
    monkeypatch.setattr(_pls, "draw_permutations", lambda _, indices, *rest: permutations[indices])
    result = fit_two_block_pls(X, Y, key=0, n_resamples=99)
    values = np.zeros(len(expected["singular_values"]))
    values[: len(result.singular_values)] = result.singular_values
    assert_allclose(values, expected["singular_values"], rtol=1e-7, atol=1e-12)
    assert_allclose([result.statistic, result.correlations[0]], expected["r"], rtol=0, atol=1e-8)
    assert_allclose(result.pvalue, expected["p"])
    sign = np.sign(result.x_scores[0, 0] * expected["left_scores"][0])
    assert_allclose(sign * result.x_scores[:, 0], expected["left_scores"], rtol=0, atol=1e-8)
    assert_allclose(sign * result.y_scores[:, 0], expected["right_scores"], rtol=0, atol=1e-8)
    assert result.x_weights.shape[1:] == X.shape[1:]


@given(st.integers(0, 2**32), st.integers(4, 12), st.integers(1, 15), st.integers(1, 15))
def test_decomposes_the_cross_covariance_in_any_row_order(seed, n, p, q):
    rng = np.random.default_rng(seed)
    X, Y, order = rng.normal(size=(n, p)), rng.normal(size=(n, q)), rng.permutation(n)
    result = fit_two_block_pls(X, Y, key=seed, n_resamples=19)
    product = result.x_weights.T * result.singular_values @ result.y_weights
    assert_allclose(product, np.cov(X.T, Y.T)[:p, p:], atol=1e-12)
    assert_allclose((Y - result.y_mean) @ result.y_weights.T, result.y_scores, atol=1e-12)
    assert_allclose(result.statistic, compute_first_correlation(X, Y))
    reordered = fit_two_block_pls(1e-120 * X[order], 1e160 * Y[order], key=seed, n_resamples=19)
    assert_allclose(reordered.null_distribution, result.null_distribution, atol=1e-9)
    assert_allclose(1e120 * reordered.x_scores, result.x_scores[order], atol=1e-9)


def test_null_distribution_is_that_of_permuted_rows(monkeypatch):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(12, 4)), rng.normal(size=(12, 3))
    permutations = rng.permuted(np.tile(np.arange(12), (20, 1)), axis=1)
    monkeypatch.setattr(_pls, "draw_permutations", lambda _, indices, *rest: permutations[indices])
    expected = [compute_first_correlation(X, Y[rows]) for rows in permutations]
    assert_allclose(fit_two_block_pls(X, Y, key=0, n_resamples=20).null_distribution, expected)


def test_backends_agree():
    X, Y = np.random.default_rng(0).normal(size=(2, 20, 3))
    results = []
    for name in ("numpy", "jax"):
        with force_backend(name):
            results.append(fit_two_block_pls(X, Y, key=0, n_resamples=31))
    assert_allclose(results[0].null_distribution, results[1].null_distribution)
    assert results[0].pvalue == results[1].pvalue


def test_clusters_and_strata_remove_spurious_significance():
    rng, labels = np.random.default_rng(0), np.arange(120) // 10
    X, Y = rng.normal(size=(2, 12, 3))[:, labels]
    noisy = Y + 0.1 * rng.normal(size=Y.shape)
    assert fit_two_block_pls(X, noisy, key=0, n_resamples=99).pvalue == 0.01
    for blocks in [(X, noisy), (noisy, X), (X + 0.1 * rng.normal(size=X.shape), noisy)]:
        assert fit_two_block_pls(*blocks, key=0, n_resamples=99, clusters=labels).pvalue > 0.05
    X, Y = rng.normal(size=(2, 120, 3))
    shifted = X + labels[:, None], Y + labels[:, None]
    result = fit_two_block_pls(*shifted, key=0, n_resamples=99, strata=labels)
    centered = [x - x.reshape(12, 10, 3).mean(axis=1)[labels] for x in (X, Y)]
    assert result.correlations[0] > 0.9
    assert result.pvalue > 0.05
    assert_allclose(result.statistic, compute_first_correlation(*centered))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"Y": np.full(10, 0.1)}, ValueError, "Y is the same in every sample"),
        ({"Y": np.arange(9)}, ValueError, "Unequal numbers"),
        ({"strata": np.arange(10) % 2}, ValueError, "Pass key"),
        ({"key": 0, "strata": np.arange(10) // 5}, ValueError, "constant within every stratum"),
        ({"key": 0, "n_resamples": 10**13}, MemoryError, "Lower n_resamples"),
    ],
)
def test_rejects_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        fit_two_block_pls(**{"X": np.arange(10), "Y": np.arange(10) // 5} | options)
