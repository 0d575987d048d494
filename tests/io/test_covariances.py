import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import covariance

from geojax.io import covariances, regularize

PEERS = {
    "ledoit-wolf": lambda x: covariance.ledoit_wolf(x.T)[0],
    "oas": lambda x: covariance.oas(x.T)[0],
    0.0: lambda x: np.cov(x, bias=True),
    0.3: lambda x: covariance.shrunk_covariance(np.cov(x, bias=True), 0.3),
}


def draw_trials(seed=0, mixing=1.0):
    rng = np.random.default_rng(seed)
    return (np.eye(4) + mixing * rng.normal(size=(4, 4))) @ rng.normal(size=(5, 4, 30)) + 100


def compute_default(x):
    (d, n), sample = x.shape, np.cov(x, bias=True)
    amount = min(covariance.ledoit_wolf(x.T / x.std(axis=1))[1], d / (n + d))
    return (1 - amount) * sample + amount * np.diag(np.diag(sample))


@pytest.mark.parametrize("shrinkage", PEERS)
@given(seed=st.integers(0, 99), mixing=st.floats(0, 2), unit=st.sampled_from([1e-13, 1, 1e13]))
def test_estimates_agree_with_scikit_learn(shrinkage, seed, mixing, unit):
    x = draw_trials(seed, mixing)
    expected = [PEERS[shrinkage](series) for series in x]
    assert_allclose(covariances(unit * x, shrinkage=shrinkage) / unit**2, expected, atol=1e-11)


def test_float32_at_the_scale_of_meg():
    x = (1e-13 * draw_trials()).astype("float32")
    for found in (covariances(x), covariances(jax.numpy.asarray(x))):
        assert found.dtype == np.float32
        assert_allclose(found * 1e26, covariances(draw_trials()), atol=1e-4)


def test_frames_and_unequal_lengths():
    x = draw_trials()
    found = covariances([pd.DataFrame(x[0].T), pd.DataFrame(x[1, :, :21].T)])
    assert_allclose(found, [compute_default(s) for s in (x[0], x[1, :, :21])], atol=1e-12)
    assert_allclose(covariances([pl.DataFrame(x[0].T)]), found[:1])
    assert_allclose(covariances(x.mT, time_axis=-2), covariances(x))


def test_an_average_reference_is_still_positive_definite():
    x = draw_trials()
    assert np.linalg.eigvalsh(covariances(x - x.mean(axis=1, keepdims=True))).min() > 1e-3


def test_gradient_matches_a_difference(x64):
    x, direction = draw_trials(), draw_trials(1) - 100
    slope = np.vdot(jax.jit(jax.grad(lambda x: covariances(x)[0, 0, 1]))(x), direction)
    change = covariances(x + 1e-6 * direction) - covariances(x - 1e-6 * direction)
    assert_allclose(slope, change[0, 0, 1] / 2e-6, rtol=1e-6)


def test_bad_series():
    x = draw_trials()
    with pytest.raises(ValueError, match="30 channels at only 4 times"):
        covariances(x.mT)
    with pytest.raises(ValueError, match="from 0 to 1"):
        covariances(x, shrinkage=2)
    with pytest.raises(ValueError, match=r"series\[1\] has channels \['b', 'a'\]"):
        covariances([pd.DataFrame(x[0, :2].T, columns=list(c)) for c in ("ab", "ba")])
    with pytest.raises(MemoryError, match="time_axis"):
        covariances(np.zeros((10**6, 3)), time_axis=-1)
    x[3] = 0.1
    with pytest.raises(ValueError, match=r"series\[3\] is constant"):
        covariances(x)
    x[2, 1, 7] = np.nan
    with pytest.raises(ValueError, match=r"series\[2, 1, 7\] is nan"):
        covariances(x)


def test_regularize_lifts_the_eigenvalues_and_keeps_the_trace():
    singular = 3 * np.eye(3) - 1
    assert_allclose(np.linalg.eigvalsh(regularize(singular)), [0.02, 2.99, 2.99])
    assert_allclose(regularize(1e-24 * singular), 1e-24 * regularize(singular))
    assert regularize(singular.astype("float32")).dtype == np.float32


def test_regularize_clips_only_when_asked():
    matrices = [np.eye(2), [[1, 2], [2, 1]]]
    with pytest.raises(ValueError, match=r"matrices\[1\] has eigenvalues from -1 to 3.*clip=True"):
        regularize(matrices)
    assert_allclose(regularize(matrices, 0.1, clip=True), [np.eye(2), [[1.5, 1.35], [1.35, 1.5]]])
    with pytest.raises(ValueError, match="Remove it"):
        regularize(np.zeros((2, 2, 2)))


def test_clipping_is_differentiable_at_repeated_eigenvalues(x64):
    matrix, direction = np.diag([2.0, 2, -1]), np.add.outer(np.arange(3.0), np.arange(3.0))
    slope = jax.jvp(lambda m: regularize(m, clip=True), (matrix,), (direction,))[1]
    above, below = (regularize(matrix + h * direction, clip=True) for h in (1e-6, -1e-6))
    assert_allclose(slope, (above - below) / 2e-6, atol=1e-7)


@given(seed=st.integers(0, 99), exponents=st.lists(st.integers(-12, 12), min_size=4, max_size=4))
def test_defaults_commute_with_a_change_of_units(seed, exponents):
    x, units = draw_trials(seed), 10.0 ** np.array(exponents)[:, None]
    expected = [compute_default(series) for series in x]
    assert_allclose(covariances(units * x) / units / units.T, expected, atol=1e-11)
    singular = x[..., :2] @ x[..., :2].mT
    assert_allclose(regularize(units * singular * units.T) / units / units.T, regularize(singular))


@pytest.mark.parametrize("factor", [1, 10, 1e8])
@pytest.mark.parametrize(("d", "n"), [(4, 250), (32, 1000)])
def test_a_strong_correlation_survives_beside_larger_channels(factor, d, n):
    x = np.random.default_rng(0).normal(size=(20, d, n))
    x[:, 1] = 0.9 * x[:, 0] + 0.19**0.5 * x[:, 1]
    x[:, 2:] *= factor
    c = covariances(x)
    assert_allclose(np.mean(c[:, 0, 1] / np.sqrt(c[:, 0, 0] * c[:, 1, 1])), 0.9, atol=0.035)


@pytest.mark.parametrize("shrinkage", ["auto", "ledoit-wolf"])
def test_compiled_estimates_agree(shrinkage, x64):
    estimate = jax.jit(lambda x: covariances(x, shrinkage=shrinkage))
    assert_allclose(estimate(draw_trials()), covariances(draw_trials(), shrinkage=shrinkage))


def test_degenerate_series_are_positive_definite():
    square_wave = np.outer([1, 2, 3], [1, -1] * 10)
    assert np.linalg.eigvalsh(covariances(square_wave)).min() > 1e-9
    x = draw_trials()
    assert np.linalg.eigvalsh(covariances(x[..., :3], time_axis=-1)).min() > 1e-3
    x[2, 1] = 7
    with pytest.warns(UserWarning, match=r"Channel 1 of series\[2\] is constant"):
        assert np.linalg.eigvalsh(covariances(x)).min() > 1e-3


NOISE = np.random.default_rng(0).normal(size=60)
CHANNELS = {name: np.roll(NOISE, i) for i, name in enumerate(["T3", "TP9", "Temporal_L"])}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize(
    ("label", "values"),
    [
        *((x, NOISE) for x in ["time", "Time (s)", "TIME_MS", "t", "timeStamp", "Unnamed: 0", ""]),
        *((x, NOISE) for x in ["index", "SubjectID", "subject_id", "Epoch", "sample no"]),
        ("clock", np.arange(60) / 250),
        ("clock", np.cumsum(NOISE**2)),
        ("within", np.arange(60) % 20),
        ("who", np.arange(60) // 30),
    ],
)
def test_times_and_identifiers_are_no_channels(frame, label, values):
    assert covariances(frame(CHANNELS)).shape == (3, 3)
    with pytest.raises(ValueError, match="is no channel"):
        covariances(frame({label: values} | CHANNELS))


def test_totals_codes_and_ramps_are_refused():
    table = pd.DataFrame(CHANNELS)
    with pytest.raises(ValueError, match="Row 60 is the sum"):
        covariances(pd.concat([table, table.sum().to_frame().T], ignore_index=True))
    with pytest.raises(ValueError, match=r"'TP9'.* -999 in row 5"):
        covariances(table.assign(TP9=table.TP9.mask(table.index == 5, -999)))
    with pytest.raises(ValueError, match="Channel 3 of series advances"):
        covariances(np.vstack([table.T, np.arange(60) / 250]))


def test_the_identity_target_commutes_with_rotations(each_backend):
    rotation = np.linalg.qr(NOISE[:9].reshape(3, 3)).Q
    found = regularize(rotation * [2, 1, 0] @ rotation.T, 0.1, target="identity")
    assert_allclose(found, rotation * [1.9, 1, 0.1] @ rotation.T)


def test_clipping_mixed_units_needs_a_target(each_backend):
    matrix = [[1, 2000], [2000, 1e6]]
    with pytest.raises(ValueError, match="target='diagonal'"):
        regularize(matrix, clip=True)
    assert_allclose(regularize(matrix, clip=True, target="diagonal"), [[1, 990], [990, 1e6]])


def test_regularize_fills_a_variance_of_zero():
    assert_allclose(regularize(np.diag([4, 0])), np.diag([4, 0.02]))
