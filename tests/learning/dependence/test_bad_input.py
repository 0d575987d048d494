import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

from geojax.geometry import Precomputed, Sphere
from geojax.learning import (
    conditional_independence_test,
    distance_correlation,
    independence_test,
    local_correlation_band,
    local_distance_correlation,
)

X = np.random.default_rng(0).normal(size=20)
HOLED = np.where(np.arange(20) == 7, np.nan, X)
SEX = ["F", "M"] * 10
OFF_SPHERE = np.where(np.arange(20)[:, None] == 3, 2, 1) * [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": HOLED}, r"x\[7\] is nan \(sample 7\). Remove"),
        ({"z": np.nan_to_num(HOLED, nan=np.inf)}, r"z\[7\] is inf"),
        ({"z": pd.DataFrame({"age": HOLED})}, r"z\['age'\]\[7\] is missing \(row 7\)"),
        ({"y": pl.Series("sex", [*SEX[1:], None])}, r"row 19 of column 'sex'"),
        ({"y": X[1:]}, "x has 20, y has 19, z has 20"),
        ({"z": {"age": X, "sex": SEX[1:]}}, r"z\['sex'\] has 19"),
        ({"x": X[:3], "y": X[:3], "z": X[:3]}, "Too few samples: x has 3"),
        ({"x": np.ones((20, 2, 2))}, "Pass x_space"),
        ({"z": np.ones((20, 2, 2))}, "with z_space"),
        ({"z": None}, "z"),
        ({"x": OFF_SPHERE, "x_space": Sphere(3)}, r"x\[3\] \(sample 3\) is not a point"),
        ({"x": np.ones((20, 20)), "x_space": Precomputed()}, r"x\[0, 0\] is not 0"),
        ({"x_space": Sphere}, "x_space must be a MetricSpace"),
        ({"bandwidth": 0}, "bandwidth must be positive"),
        ({"bandwidth": [1, 2]}, r"bandwidth has shape \(2,\)"),
        ({"bandwidth": "silverman"}, "bandwidth must be one of"),
        ({"at": [0, np.nan]}, r"at\[1\] is nan"),
        ({"at": np.ones((3, 2))}, "at has shape"),
        ({"z": {"age": X, "sex": SEX}, "at": [0]}, "at must be a dict"),
        ({"z": {"age": X, "sex": SEX}, "at": {"age": 0, "sex": "f"}}, "categories f, which no"),
        ({"clusters": SEX}, "clusters has 2 distinct labels, and at least"),
        ({"strata": SEX[1:]}, r"strata has shape \(19,\)"),
        ({"along": "age"}, "along is 'age', which is not a numeric column"),
        ({"n_resamples": 0}, "n_resamples must be at least 1"),
        ({"key": None}, "key must be"),
        ({"method": "wild"}, "method must be one of"),
        ({"mesh": 4}, "mesh must be"),
    ],
)
def test_the_error_names_the_argument(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        conditional_independence_test(**{"x": X, "y": SEX, "z": X, "key": 0} | change)


def test_calls_that_need_concrete_values_are_refused_under_jit():
    clusters = np.arange(20) // 2
    for function in (
        lambda x: local_correlation_band(x, X, X, key=0),
        lambda x: local_distance_correlation(x, X, X, bandwidth="min_covariance"),
        lambda x: independence_test(x, X, key=0, clusters=clusters),
    ):
        with pytest.raises(TypeError, match=r"cannot run under jax\.jit"):
            jax.jit(function)(X)


def test_a_mixed_frame_has_no_distance():
    with pytest.raises(ValueError, match=r"mixes numbers with categories \(x\['sex'\]\)"):
        distance_correlation({"age": X, "sex": SEX}, X)


def test_jobs_that_cannot_fit_are_refused():
    big = np.arange(400_000.0)
    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB.*default method"):
        conditional_independence_test(big, big, big, key=0, method="bootstrap", at=())
    with pytest.raises(MemoryError, match="fewer locations"):
        local_distance_correlation(big, big, big, at=big)
    for test, data in ((independence_test, [X] * 2), (conditional_independence_test, [X] * 3)):
        with pytest.raises(MemoryError, match="Lower n_resamples"):
            test(*data, key=0, n_resamples=10**12)
