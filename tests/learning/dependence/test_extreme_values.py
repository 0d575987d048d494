"""Units, outliers and NaN."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from geojax.geometry import MetricSpace
from geojax.learning import (
    distance_correlation,
    independence_test,
    local_correlation_band,
    local_distance_correlation,
    partial_distance_correlation,
)


def compute_unitless_results(x, y, z):
    band = local_correlation_band(x, y, z, key=0)
    test = independence_test(x, y - z, key=0, n_resamples=99)
    adjusted = local_distance_correlation(
        x, y, {"z": z, "site": np.arange(len(z)) % 3 > 0}, along="z"
    )
    overall = distance_correlation(x, y).corrected_correlation_squared
    partial = partial_distance_correlation(x, y, z).correlation
    return np.hstack([band.lower, band.upper, adjusted.correlation, test.pvalue, overall, partial])


@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1e-12, "f4"), (1e-20, "f4"), (1e20, "f4"), (1e-80, "f8"), (1e80, "f8"), (1e170, "f8")],
)
def test_units_do_not_matter(xyz, scale, dtype):
    scaled = compute_unitless_results(*((scale * v).astype(dtype) for v in xyz))
    assert scaled.dtype == dtype
    assert_allclose(scaled, compute_unitless_results(*xyz), atol=1e-5)


@pytest.mark.parametrize("outlier", [9999, 1e10])
def test_an_outlier_keeps_the_corrected_correlation(xyz, outlier):
    x, y, z = np.float32(xyz)

    def estimate(x):
        local = local_distance_correlation(x, y, z, at=z[0], bandwidth=0.5)
        return distance_correlation(
            x, y
        ).corrected_correlation_squared, local.corrected_correlation_squared[0]

    # In one dimension, U-centring cancels how far the largest value lies from the others.
    expected = estimate(np.r_[np.float32(x.max()), x[1:]])
    x = np.r_[np.float32(outlier), x[1:]]
    assert_allclose(estimate(x), expected, atol=1e-5)
    if outlier == 9999:
        assert_allclose(jax.jit(estimate)(x), expected, atol=1e-3)


@dataclasses.dataclass(frozen=True)
class UnclippedArcs(MetricSpace):
    shape = (1,)

    def dist(self, p, q):
        return jnp.arccos(1 - abs(p - q)[..., 0])


def test_nan_from_a_user_space_is_refused(xyz):
    x, y, z = (v[:30, None] for v in xyz)
    for function in (
        lambda **space: distance_correlation(x, y, **space),
        lambda **space: independence_test(x, y, key=0, **space),
        lambda **space: local_correlation_band(x, y, z, key=0, **space),
        lambda **space: local_distance_correlation(x, y, np.c_[z, y], **space),
        lambda **space: local_distance_correlation(y, z, x, z_space=space["x_space"]),
    ):
        with pytest.raises(ValueError, match=r"UnclippedArcs.*Correct its dist method"):
            function(x_space=UnclippedArcs())


def test_a_traced_nan_gives_nan(xyz):
    def estimate(x, y):
        test = independence_test(x, y, key=0, n_resamples=19)
        return test.pvalue, test.effect_size, distance_correlation(x, y).correlation

    x = np.c_[np.r_[xyz[0][:9], np.nan], xyz[2][:10]]
    assert np.isnan(jax.jit(estimate)(x, xyz[1][:10])).all()
