"""The scan for curves and surfaces, against SciPy's cosine transform and known trends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.fft import dctn

from geojax._core import jobs
from geojax.learning.dependence._conditioning import regressor_scan
from geojax.learning.dependence._conditioning.regressor_scan import Axes

from .test_conditional import run_test
from .test_residual import fit_pair


@settings(max_examples=10)
@given(st.integers(0, 2**16), st.integers(1, 3))
def test_the_excess_is_a_squared_cosine_transform_of_cell_sums(seed, order):
    rng, size = np.random.default_rng(seed), 6
    positions, residuals = rng.random((4, 500)), rng.normal(size=(500, 1))
    terms = np.array([rng.permutation(4)[:order] for _ in range(3)])
    axes = Axes(positions, np.full(4, 500))
    actual = regressor_scan._compute_excess(axes, terms, size, [residuals], None)
    for term, excess in zip(terms, actual, strict=True):
        grid = {"sample": positions[term].T, "bins": size, "range": [(0, 1)] * order}
        counts, sums = (np.histogramdd(**grid, weights=w)[0] for w in (None, residuals[:, 0]))
        spectrum = dctn(sums / np.maximum(counts, 1) ** 0.5, norm="ortho")[(slice(1, 5),) * order]
        ratios = spectrum**2 / np.mean(residuals**2) / np.mean(counts > 0)
        assert_allclose(excess, (ratios - 1) / 2**0.5, atol=1e-9)


@pytest.mark.parametrize("repeats", [1, 4], ids=["rows", "clusters"])
@pytest.mark.parametrize("is_constant", [False, True], ids=["varying z", "constant z"])
def test_the_excess_of_noise_is_standardised(repeats, is_constant):
    rng, n = np.random.default_rng(0), 24_000
    clusters = np.arange(n) // repeats
    positions = rng.random((3, n))[:, clusters if is_constant else slice(None)]
    residuals = [rng.normal(size=(n, r))[clusters] + rng.normal(size=(n, r)) for r in (1, 5)]
    runs = ((n // repeats, repeats),) if repeats > 1 else None
    terms, axes = np.array([[0, 1], [0, 2], [1, 2]]), Axes(positions, np.full(3, n))
    excess = regressor_scan._compute_excess(axes, terms, 30, residuals, runs)
    assert_allclose([excess.mean(), excess.std()], [0, 1], atol=0.12)


def compute_interactions(z):
    return np.tanh(z[:, 0]) * np.tanh(z[:, 1]) + 0.5 * z[:, 2] * np.cos(z[:, 3])


@pytest.mark.parametrize(
    ("n", "p", "trend", "max_bias"),
    [
        (600, 10, compute_interactions, 1),
        (8000, 10, compute_interactions, 0.35),
        (8000, 10, lambda z: np.sin(4 * z[:, 0]) + abs(z[:, 5]), 0.2),
        (8000, 4, lambda z: z[:, 0] / (1 + z[:, 1] ** 2) + np.tanh(z[:, 2]) * z[:, 3], 0.2),
        (8000, 4, lambda z: np.tanh(z[:, 0] * z[:, 1] + z[:, 2]), 0.2),
        (8000, 5, lambda z: np.sin(2 * z[:, 0]) * np.array([1, -1, 0])[z[:, 4].astype(int)], 0.2),
    ],
)
def test_a_shared_trend_leaves_a_small_part_of_a_standard_error(n, p, trend, max_bias):
    rng = np.random.default_rng(0)
    z, labels = rng.normal(size=(n, p)), rng.integers(3, size=(int(p == 5), n))
    z[:, 4 : 4 + len(labels)] = labels.T
    x, y = trend(z) + rng.normal(0, 0.5, (2, n))
    projection = fit_pair(x, y, z[:, : p - len(labels)], labels).projection
    assert (projection.project_out(trend(z)[:, None]) ** 2).sum() < max_bias * 0.5**2 * n**0.5


def test_a_link_function_of_categories_alone_is_fitted():
    rng, n = np.random.default_rng(0), 20_000
    labels = rng.integers(9, size=(5, n))
    trend = np.tanh(0.5 * np.take_along_axis(rng.normal(size=(5, 9)), labels, 1).sum(axis=0))
    x, y = trend + rng.normal(0, 0.5, (2, n))
    projection = fit_pair(x, y, np.zeros((n, 0)), labels).projection
    assert (projection.project_out(trend[:, None]) ** 2).sum() < 0.2 * 0.5**2 * n**0.5


def test_a_linear_trend_gets_few_regressors():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(20_000, 4))
    assert fit_pair(*z.sum(axis=1) + rng.normal(size=(2, len(z))), z).projection.basis.shape[1] < 12


@pytest.fixture
def interacting_data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3000, 4))
    return *(2 * compute_interactions(z) + rng.normal(size=(2, 3000))), z


@pytest.mark.parametrize("basis_size", [0, 5, 70])
def test_basis_size_limits_the_scans_too(interacting_data, basis_size):
    width = fit_pair(*interacting_data, basis_size=basis_size).projection.basis.shape[1]
    assert basis_size / 2 <= width - 4 <= basis_size


def test_row_order_and_units_do_not_matter(interacting_data):
    (x, y, z), order = interacting_data, np.random.default_rng(1).permutation(3000)
    expected = run_test(x, y, z, at=())
    actual = run_test(
        1e6 * x[order], y[order], (z * [1e-8, 1, 5, 1e8] + [0, 9, 0, 0])[order], at=()
    )
    assert actual.pvalue == expected.pvalue
    assert_allclose(actual.statistic, expected.statistic, rtol=1e-6)


def test_a_basis_that_outgrows_the_memory_is_refused(interacting_data, monkeypatch):
    monkeypatch.setattr(jobs, "_MIN_CHECKED_BYTES", 0)
    monkeypatch.setattr(jobs, "get_free_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match=r"3,000 rows on \d+ functions of z .* basis_size"):
        fit_pair(*interacting_data)
