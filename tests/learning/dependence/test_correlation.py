import json
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geojax.geometry import KendallShape, Precomputed, SPDLogEuclidean, Sphere
from geojax.learning import distance_correlation, local_distance_correlation

from . import literal

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())["cases"]


@pytest.mark.parametrize("case", REFERENCE)
def test_agrees_with_r(case):
    x, y, z = case["x"], case["y"], case["z"]
    curve = local_distance_correlation(x, y, z, at=z, bandwidth=case["bandwidth"])
    assert_allclose(curve.covariance_squared, case["covariance_squared"], atol=1e-12)
    assert_allclose(curve.correlation**2, case["correlation_squared"], atol=1e-12)
    whole = distance_correlation(x, y)
    assert_allclose(whole.covariance_squared, case["dcov"] ** 2, atol=1e-12)
    assert_allclose(whole.correlation, case["dcor"], atol=1e-12)
    assert_allclose(whole.corrected_correlation_squared, case["corrected_dcor_squared"], atol=1e-12)


@given(st.integers(0, 2**32), st.floats(0.7, 3))
def test_agrees_with_the_literal_sums(seed, bandwidth):
    x, y, z = np.random.default_rng(seed).normal(size=(3, 7, 2))
    curve = local_distance_correlation(x, y, z, at=[0.2, -0.1], bandwidth=bandwidth)
    terms = (
        literal.distances(x),
        literal.distances(y),
        literal.kernel_weights(z, [0.2, -0.1], bandwidth),
    )
    assert_allclose(curve.covariance_squared, literal.covariance(*terms), atol=1e-12)
    assert_allclose(curve.correlation**2, literal.correlation_squared(*terms), atol=1e-10)
    corrected = literal.correlation_squared(*terms, form=literal.u_statistic)
    assert_allclose(curve.corrected_correlation_squared, corrected, atol=1e-8)


def test_every_argument_may_be_on_a_manifold():
    spaces = SPDLogEuclidean(2), KendallShape((4, 2)), Sphere(3)
    x, y, z = (space.random_point(i, 40) for i, space in enumerate(spaces))
    a, b, c = (s.dist(p[:, None], p) for s, p in zip(spaces, (x, y, z), strict=True))
    names = dict(zip(["x_space", "y_space", "z_space"], spaces, strict=True))
    curve = local_distance_correlation(x, y, z, at=z[:2], bandwidth=0.8, **names)
    expected = [literal.covariance(a, b, np.exp(-((row / 0.8) ** 2) / 2)) for row in c[:2]]
    assert_allclose(curve.covariance_squared, expected, atol=1e-12)
    matrices = dict.fromkeys(names, Precomputed())
    again = local_distance_correlation(a, b, c, at=c[:2], bandwidth=0.8, **matrices)
    assert_allclose(again.covariance_squared, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64])
@pytest.mark.parametrize("times", [1, 100])
def test_integers_do_not_overflow(dtype, times):
    x, y = (np.tile(np.array(values, dtype), times) for values in ([1, 2, 3], [10, 20, 5]))
    assert_allclose(distance_correlation(x, y).correlation, 0.7621991222, atol=1e-10)


def test_the_corrected_correlation_keeps_its_sign():
    result = distance_correlation([0, 0, 1, 1], [0, 1, 0, 1])
    assert_allclose(
        [result.corrected_correlation_squared, result.correlation], [-0.5, 0], atol=1e-7
    )


def test_a_negative_covariance_gives_no_nan():
    # The complete bipartite graph on 3 + 3 points is not of negative type.
    side = np.arange(6) < 3
    a = np.where(side[:, None] == side, 2.0, 1.0) - 2 * np.eye(6)
    result = distance_correlation(a, side, x_space=Precomputed())
    assert result.covariance_squared < 0
    assert result.correlation == 0


def test_a_constant_is_uncorrelated(xyz):
    curve = local_distance_correlation(xyz[0], np.ones(200), xyz[2])
    assert_array_equal([curve.correlation, curve.corrected_correlation_squared], 0)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_distant_location_is_unsupported_and_affects_no_other(xyz, kernel):
    x, y, z = xyz
    z = np.minimum(z, 1)  # many rows tie for nearest to the far location
    near, both = (
        local_distance_correlation(x, y, z, at=at, kernel=kernel) for at in ([0, 0], [0, 1e9])
    )
    assert both.supported.tolist() == [True, False]
    assert np.isfinite(both.correlation).all()
    assert both.correlation[0] == near.correlation[0]


def test_the_compact_kernel(xyz):
    x, y, z = xyz
    curve = local_distance_correlation(x, y, z, at=0.5, bandwidth=0.9, kernel="epanechnikov")
    w = np.maximum(1 - ((z - 0.5) / 0.9) ** 2, 0)
    expected = literal.covariance(literal.distances(x), literal.distances(y), w)
    assert_allclose(curve.covariance_squared, expected, atol=1e-12)
    assert_allclose(curve.effective_size, w.sum() ** 2 / (w**2).sum())


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_categories_match_exactly(xyz, frame):
    x, y, z = xyz
    sex = np.where(np.arange(200) % 2, "F", "M")
    covariates = frame({"sex": sex, "age": z})
    curve = local_distance_correlation(
        x, y, covariates, at={"age": [0, 1], "sex": "F"}, bandwidth=0.5
    )
    w = (sex == "F") * literal.kernel_weights(z, 1, 0.5)
    expected = literal.covariance(literal.distances(x), literal.distances(y), w)
    assert_allclose(curve.covariance_squared[1], expected, atol=1e-12)
    table = pickle.loads(pickle.dumps(local_distance_correlation(x, y, covariates))).to_frame()
    assert list(table.columns[:2]) == ["sex", "age"]
    assert table.sex.value_counts().tolist() == [24, 24]


def test_the_default_bandwidth_narrows_only_for_steep_trends():
    e1, e2, z = np.random.default_rng(0).normal(size=(3, 200))
    scott = local_distance_correlation(e1, e2, z, bandwidth="scott").bandwidth
    assert_allclose(scott, z.std() * 200**-0.2, rtol=0.15)
    assert local_distance_correlation(e1, z + 0.2 * e2, z).bandwidth > 0.8 * scott
    assert local_distance_correlation(z + 0.2 * e1, z + 0.2 * e2, z).bandwidth < 0.5 * scott


def test_the_minimum_covariance_rule_keeps_enough_rows(xyz):
    x, y, z = xyz
    chosen = local_distance_correlation(x, y, z, at=z, bandwidth="min_covariance")
    assert np.median(chosen.effective_size) > 23
    wider = local_distance_correlation(x, y, z, at=z, bandwidth=2 * chosen.bandwidth)
    assert chosen.covariance_squared.mean() < wider.covariance_squared.mean()


def test_blockwise_equals_whole(xyz, enable_blockwise):
    xyz = xyz[0], np.outer(xyz[1], np.arange(20)), xyz[2]
    whole = local_distance_correlation(*xyz)
    enable_blockwise()
    jax.tree.map(
        lambda *both: assert_allclose(*both, atol=1e-12), local_distance_correlation(*xyz), whole
    )


def test_jit_vmap_and_grad(xyz, x64):
    x, y, z = xyz

    def curve(x, z, h):
        return local_distance_correlation(x, y, z, bandwidth=h).correlation

    batched = jax.jit(jax.vmap(curve, (0, None, 0)))(jnp.stack([x, y]), z, jnp.array([0.4, 0.6]))
    assert_allclose(batched, [curve(x, z, 0.4), curve(y, z, 0.6)], atol=1e-12)
    gradient = jax.jit(jax.grad(lambda x: distance_correlation(x, y).correlation))(x)
    step = 1e-6 * np.eye(200)[3]
    up, down = (distance_correlation(x + s, y).correlation for s in (step, -step))
    assert_allclose(gradient[3], (up - down) / 2e-6, rtol=1e-5)


def test_precision_follows_the_data(xyz):
    double = local_distance_correlation(*xyz)
    single = local_distance_correlation(*(v.astype(np.float32) for v in xyz))
    assert type(double.correlation) is np.ndarray
    assert (double.correlation.dtype, single.correlation.dtype) == (np.float64, np.float32)
    assert_allclose(single.correlation, double.correlation, atol=1e-4)
    assert not jax.enable_x64.value
